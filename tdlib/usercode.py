"""A user's own class or function: finding it, loading it, and showing its errors at its own line.

A reference is `/path/mine.py:Name`, `package.module:Name`, or `<given>:Name` for an object handed over in
Python that no importable file defines. With the hash of its code, its `source`, it names one version of it.
"""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from tdlib import codehash
from tdlib.errors import InputError, match_name
from tdlib.livehash import of_object

GIVEN = "<given>"
_NOT_THEIRS = (codehash.LIBRARY, *codehash.INSTALLED)
_loaded: dict[tuple[str, str], Any] = {}
_folders: list[str] = []
"""Those that were added to `sys.path`, the latest first."""


def refer(target: Any, folder: Path) -> tuple[str, str]:
    """The reference and the source of what a params file or a program names. Paths start from `folder`."""
    if callable(target):
        if not (name := getattr(target, "__qualname__", None)):
            raise InputError(f"Give the class {type(target).__name__} itself, and its parameters beside it.")
        in_file = target.__module__ != "__main__" and hasattr(sys.modules.get(target.__module__), "__file__")
        return hand_over(target, f"{target.__module__ if in_file and name.isidentifier() else GIVEN}:{name}")
    place, _, name = str(target).strip().rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"{target!r} does not name code. Write mine.py:Name, or package.module:Name.")
    if place.endswith(".py"):
        place = str((folder / Path(place).expanduser()).absolute())
    return f"{place}:{name}", codehash.of_files(files_of(f"{place}:{name}"))


def hand_over(thing: Any, reference: str) -> tuple[str, str]:
    """Let `load` give this very object. It is hashed as it is loaded, whatever its file says by now."""
    _loaded[reference, source := of_object(thing)] = thing
    return reference, source


def files_of(reference: str) -> dict[str, Path]:
    """The file that defines it, and then the user's other files that it imports, by their modules' names."""
    with user_traceback():
        return {} if reference.startswith(GIVEN) else codehash.files_of(reference.rpartition(":")[0])


def load(reference: str, source: str) -> Callable[..., Any]:
    """The class or function, provided that its code is still the one that named the run."""
    if (reference, source) not in _loaded:
        place, _, name = reference.rpartition(":")
        if place == GIVEN:
            raise InputError(f"{name} was handed over in Python, and exists only in the program that did so.")
        first, *_ = (files := files_of(reference)).values()
        with user_traceback():
            module = _import_anew(place, files, source)
        defined = [each for each, value in vars(module).items() if callable(value)]
        found = getattr(module, match_name(f"name in {first.name}", name, defined))
        if source != codehash.of_files(files) and source != of_object(found):
            raise InputError(f"{first} has changed since this run was planned. Run the command again.")
        _loaded[reference, source] = found
    return _loaded[reference, source]


def build(reference: str, source: str, parameters: Mapping[str, Any], **supplied: Any) -> Callable[..., Any]:
    """What training calls: the class's instance, or the function. It gets the `supplied` that it names."""
    made = load(reference, source)
    given = {**parameters, **{name: supplied[name] for name in arguments_of(made) if name in supplied}}
    with user_traceback():
        built = made(**given) if inspect.isclass(made) else partial(made, **given) if given else made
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


def _import_anew(place: str, files: dict[str, Path], source: str) -> ModuleType:
    """From the files as they are now. Python's cache of bytecode misses an edit made within a second."""
    for name, path in files.items():
        if name not in sys.stdlib_module_names and not (
            path == Path(place) or name.startswith("tdlib.") or name == "tdlib"
        ):
            sys.modules.pop(name, None)
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(path))).unlink()
    importlib.invalidate_caches()
    if not place.endswith(".py"):
        return importlib.import_module(place)
    if (folder := str(Path(place).parent)) in _folders or folder not in sys.path:
        _folders[:] = dict.fromkeys([folder, *_folders])
        sys.path[:] = [*(each for each in sys.path if each not in _folders), *_folders]
    module = sys.modules[f"tdlib_user_{source}"] = ModuleType(f"tdlib_user_{source}")
    module.__file__ = place
    exec(compile(Path(place).read_bytes(), place, "exec", dont_inherit=True), vars(module))
    return module
