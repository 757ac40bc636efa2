"""A user's own class or function: finding it, hashing its source, and showing its errors at its own line.

A reference is `/path/mine.py:Name`, `package.module:Name`, or `<given>:Name` for an object handed over in
Python that no importable file defines.
"""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from tdlib.errors import InputError, match_name

GIVEN = "<given>"
_NOT_THEIRS = (Path(__file__).parent, *(Path(sysconfig.get_path(each)) for each in ("stdlib", "purelib")))
_loaded: dict[tuple[str, str], Any] = {}


def refer(target: Any, folder: Path) -> tuple[str, str]:
    """The reference and the hash of what a params file or a program names. Paths start from `folder`."""
    if callable(target):
        name = getattr(target, "__qualname__", None)
        if not name:
            raise InputError(f"Give the class {type(target).__name__} itself, and its parameters beside it.")
        module = sys.modules.get(target.__module__)
        if target.__module__ != "__main__" and getattr(module, "__file__", None) and name.isidentifier():
            reference = f"{target.__module__}:{name}"
            source = _digest(files_of(reference))
        else:
            reference, source = f"{GIVEN}:{name}", _hash_of_live(target)
        # An edit to a module does not reach a class that was imported before it.
        stale = [key for key, each in _loaded.items() if each is target and key[0] == reference]
        if stale and not reference.startswith(GIVEN) and stale[0][1] != source:
            raise InputError(f"{target.__module__} has changed since it was imported. Reload it first.")
        _loaded[reference, source] = target
        return reference, source
    place, _, name = str(target).strip().rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"{target!r} does not name code. Write mine.py:Name, or package.module:Name.")
    if place.endswith(".py"):
        place = str((folder / Path(place).expanduser()).absolute())
    return f"{place}:{name}", _digest(files_of(f"{place}:{name}"))


def files_of(reference: str) -> list[Path]:
    """The file that defines it, and then the files beside that one which it imports."""
    place = reference.rpartition(":")[0]
    if place == GIVEN:
        return []
    try:
        spec = None if place.endswith(".py") else importlib.util.find_spec(place)
    except (ImportError, ValueError):
        spec = None
    found = [Path(spec.origin if spec and spec.origin else place)]
    if not found[0].is_file():
        raise InputError(f"There is no {'file' if place.endswith('.py') else 'installed module'} {place}.")
    for path in found:
        with user_traceback():
            nodes = list(ast.walk(ast.parse(path.read_bytes(), path)))
        names = [
            each.name for node in nodes for each in getattr(node, "names", ()) if type(each) is ast.alias
        ]
        names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
        beside = {path.with_name(f"{name.rpartition('.')[2]}.py") for name in names}
        found += sorted(each for each in beside.difference(found) if each.is_file())
    return found


def load(reference: str, source: str) -> Callable[..., Any]:
    """The class or function, provided that its source is still the one that named the run."""
    if (reference, source) not in _loaded:
        place, _, name = reference.rpartition(":")
        if place == GIVEN:
            raise InputError(f"{name} was handed over in Python, and exists only in the program that did so.")
        if _digest(files := files_of(reference)) != source:
            raise InputError(f"{files[0]} has changed since this run was planned. Run the command again.")
        with user_traceback():
            module = _run_file(files, source) if place.endswith(".py") else importlib.import_module(place)
        defined = [each for each, value in vars(module).items() if callable(value)]
        _loaded[reference, source] = getattr(module, match_name(f"name in {files[0].name}", name, defined))
    return _loaded[reference, source]


def build(reference: str, source: str, parameters: Mapping[str, Any], **supplied: Any) -> Callable[..., Any]:
    """What training calls: the class's instance, or the function. It gets the `supplied` that it names."""
    made = load(reference, source)
    given = {**parameters, **{name: supplied[name] for name in arguments_of(made) if name in supplied}}
    with user_traceback():
        built = made(**given) if inspect.isclass(made) else partial(made, **given)
    if not callable(built):
        raise InputError(f"{reference} cannot be called. Give it a method __call__.")
    return built


@contextmanager
def user_traceback() -> Iterator[None]:
    """Turn an error in a user's code into a message that shows their own line."""
    try:
        yield
    except InputError:
        raise
    except SyntaxError as error:
        where = f"{error.filename}, line {error.lineno}"
        raise InputError(f"{where}: SyntaxError: {error.msg}\n    {(error.text or '').strip()}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            frame
            for frame in frames
            if not frame.filename.startswith(("<frozen", "<string"))
            and not any(map(Path(frame.filename).is_relative_to, _NOT_THEIRS))
        ]
        frame = (theirs or frames)[-1]
        where = f"{frame.filename}, line {frame.lineno}"
        raise InputError(f"{where}: {type(error).__name__}: {error}\n    {frame.line}") from error


def arguments_of(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """What it takes by name. For a torch module's instance, that is what its `forward` takes."""
    called = target if inspect.isclass(target) else getattr(target, "forward", target)
    return {
        name: each
        for name, each in inspect.signature(called).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _digest(files: list[Path]) -> str:
    """Line endings do not count, so that a copy made on Windows is the same code."""
    return hashlib.sha256(b"\0".join(path.read_bytes().replace(b"\r\n", b"\n") for path in files)).hexdigest()


def _run_file(files: list[Path], source: str) -> ModuleType:
    """Run it from its text, since Python's cache of bytecode misses an edit made within a second."""
    module = sys.modules[f"tdlib_user_{source}"] = ModuleType(f"tdlib_user_{source}")
    module.__file__, folder = str(files[0]), str(files[0].parent)
    for path in files[1:]:
        if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
            del sys.modules[path.stem]
    if folder not in sys.path:
        sys.path.append(folder)
    exec(compile(files[0].read_bytes(), files[0], "exec", dont_inherit=True), vars(module))
    return module


def _hash_of_live(target: Any) -> str:
    """A notebook's class has no file. So hash its code, and what that uses of the notebook's own names."""
    seen: set[int] = set()

    def names(code: CodeType) -> list[str]:
        return [
            *code.co_names,
            *(n for each in code.co_consts if type(each) is CodeType for n in names(each)),
        ]

    def describe(thing: Any) -> Any:
        thing = getattr(thing, "__func__", getattr(thing, "fget", thing))
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_names, list(map(describe, thing.co_consts))
        if isinstance(thing, ModuleType):
            return thing.__name__
        if not isinstance(thing, type | FunctionType):
            return sorted(map(repr, thing)) if isinstance(thing, frozenset | set) else thing
        if thing.__module__ != target.__module__ or id(thing) in seen:
            return thing.__qualname__
        seen.add(id(thing))
        if isinstance(thing, type):
            own = [each for name, each in vars(thing).items() if name[0] != "_" or type(each) is FunctionType]
            return list(map(describe, [*thing.__bases__, *own]))
        used = [thing.__globals__[name] for name in names(thing.__code__) if name in thing.__globals__]
        used += [cell.cell_contents for cell in thing.__closure__ or ()]
        return list(map(describe, [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *used]))

    return str(joblib.hash(describe(target)))
