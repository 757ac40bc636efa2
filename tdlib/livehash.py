"""Hashing an object that was handed over in Python, such as a function from a notebook's cell.

No file stands for it. So its hash covers its code as it is loaded, and every value that this code uses.
"""

import ast
import dis
import inspect
import linecache
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tdlib.codehash import INSTALLED, LIBRARY, canonical, digest, of_library


def of_object(thing: Any) -> str:
    """An object can say what it is `hashed_as`, to leave out a cache or a path."""
    return digest(_Describer().describe(thing))


class _Describer:
    def __init__(self) -> None:
        self.within: list[int] = []

    def describe(self, thing: Any) -> Any:
        if thing is None or type(thing) in (bool, int, float, complex, str, bytes):
            return thing
        if id(thing) in self.within:
            return "itself"
        self.within.append(id(thing))
        described = self._definition(thing) if isinstance(thing, type | FunctionType) else self._value(thing)
        self.within.pop()
        return digest(described)

    def _each(self, *things: Any) -> list[Any]:
        return [self.describe(thing) for thing in things]

    def _value(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            return thing.__name__
        if hasattr(type(thing), "hashed_as"):
            return self._each(type(thing), thing.hashed_as)
        if isinstance(thing, list | tuple):
            return self._each(*thing)
        if isinstance(thing, set | frozenset):
            return sorted(map(ascii, self._each(*thing)))
        if type(thing) is dict:
            return self._each(*thing.items())
        if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor):
            return str(thing.dtype), self._value(thing.detach().cpu().double().numpy())
        if isinstance(thing, np.ndarray) and thing.dtype != object:
            return thing.dtype.str, thing.shape, thing.tobytes()
        if wrapped := [
            getattr(thing, name)
            for name in ("__func__", "__wrapped__", "fget", "func")
            if hasattr(thing, name)
        ]:
            return self._each(
                *wrapped, *(getattr(thing, name, None) for name in ("__self__", "args", "keywords"))
            )
        try:  # As pickle takes it apart.
            reduced = thing.__reduce_ex__(4)
        except (TypeError, RuntimeError):
            return self.describe(type(thing))
        if isinstance(reduced, str):
            return reduced
        return self._each(type(thing), *reduced[1:3], *(list(items or ()) for items in reduced[3:5]))

    def _definition(self, thing: Any) -> Any:
        module = sys.modules.get(thing.__module__)
        importable = getattr(module, thing.__name__, None) is thing
        if importable and _lies_in(module, LIBRARY):
            return of_library(f"{thing.__module__}:{thing.__name__}")
        if isinstance(thing, type):
            if importable and _is_installed(module):
                return thing.__module__, thing.__qualname__
            named = {k: v for k, v in vars(thing).items() if not k.startswith(("__", "_abc")) or callable(v)}
            return self._each(thing.__bases__, named)
        closed = [cell.cell_contents for cell in thing.__closure__ or () if _is_filled(cell)]
        if any(map(Path(thing.__code__.co_filename).is_relative_to, INSTALLED)):
            return thing.__module__, thing.__qualname__, self._each(*closed)
        steps = _instructions(thing.__code__)
        names = {name for operation, name in steps if operation in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = [thing.__globals__[name] for name in sorted(names & thing.__globals__.keys())]
        attributes = sorted({name for _, name in steps if isinstance(name, str)})
        for name in (name for operation, name in steps if operation == "IMPORT_NAME"):
            with suppress(ImportError, ValueError):  # Now, so that it counts before it is first called too.
                used.append(__import__(name, fromlist=attributes))
        for each in used:  # What it takes from a module of theirs, or from a module within that one.
            if _is_theirs(each):
                found = [vars(each)[name] for name in attributes if name in vars(each)]
                used += [value for value in found if not any(value is other for other in used)]
        written = _as_written(thing.__code__) or ascii(steps)
        return written, self._each(thing.__defaults__, thing.__kwdefaults__, *closed, *used)


def _lies_in(module: Any, *folders: Path) -> bool:
    return any(map(Path(getattr(module, "__file__", None) or "").is_relative_to, folders))


def _is_installed(module: Any) -> bool:
    return _lies_in(module, *INSTALLED) or getattr(module, "__name__", "") in sys.builtin_module_names


def _is_theirs(module: Any) -> bool:
    return isinstance(module, ModuleType) and not _is_installed(module)


def _is_filled(cell: Any) -> bool:
    with suppress(ValueError):
        return cell.cell_contents is not None
    return False


def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    """With those of the functions within it."""
    steps: list[tuple[str, Any]] = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            steps += _instructions(step.argval)
        elif step.opname != "NOP":
            value = sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else step.argval
            steps.append((step.opname, value))
    return steps


def _as_written(code: CodeType) -> list | None:
    """Its syntax tree; or None if its source is lost, or no longer compiles to the code that is loaded."""
    linecache.checkcache(code.co_filename)
    with suppress(SyntaxError):
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
        # A file is compiled whole, and a cell statement by statement.
        for body in [tree.body, *([statement] for statement in tree.body)]:
            if code in _codes(compile(ast.Module(body, []), code.co_filename, "exec", dont_inherit=True)):
                here = [node for node in ast.walk(tree) if _first_line(node) == code.co_firstlineno]
                return canonical(here)
    return None


def _first_line(node: ast.AST) -> int | None:
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return None
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for each in code.co_consts if inspect.iscode(each) for inner in _codes(each))]
