"""Hashing code as it is written in files, without running it.

What is hashed is the syntax tree, less all that cannot change a result: comments, docstrings, formatting,
annotations and the wording of errors. So the hash is also the same under every version of Python.
"""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from tdlib.errors import InputError

LIBRARY = Path(__file__).parent
INSTALLED = (
    *(Path(sysconfig.get_path(each)) for each in ("stdlib", "purelib", "platlib")),
    *(Path(each) for each in sys.path[1:] if each and any(Path(each).glob("*.dist-info"))),
)
"""Where pip has put packages. On a cluster, or with `--user`, that is outside the environment too."""
_FOLLOWED = ("augment", "tensors", "train.objectives", "train.samplers", "data.sim", "data.boxes")
"""The modules that methods and simulators are made of. What they use from any other counts by its name."""
_PROSE = {"CREDIT"}
_UNREAD = {"annotation", "returns", "type_comment", "kind", "ctx", "exc"}
_AS_IMPORTED = {path: path.read_bytes() for path in LIBRARY.rglob("*.py")}


def digest(value: Any) -> str:
    """Of lists, text and numbers."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def canonical(node: Any) -> Any:
    """A syntax tree as nested lists. Empty fields are left out, since later Pythons add some."""
    if isinstance(node, list):
        return [canonical(each) for each in node if not _is_inert(each)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [(name, canonical(value)) for name, value in ast.iter_fields(node) if name not in _UNREAD]
    if isinstance(node, ast.JoinedStr):  # Some versions of Python leave empty pieces in an f-string.
        fields = [("values", [canonical(each) for each in node.values if getattr(each, "value", 0) != ""])]
    return [type(node).__name__, *(field for field in fields if field[1] not in ([], "None"))]


def _is_inert(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def of_library(*references: str) -> str:
    """Of some of tdlib's definitions, each `tdlib.module:name`, and of those that they use."""
    imported, paths = _as_imported(references)
    edited = [path for path in paths if path.read_bytes() != _AS_IMPORTED[path]]
    if edited and _reach(references, Path.read_bytes)[0] != imported:
        raise InputError(f"{edited[0]} has changed since it was imported. Restart Python, or the kernel.")
    return imported


@cache
def _as_imported(references: tuple[str, ...]) -> tuple[str, set[Path]]:
    return _reach(references, _AS_IMPORTED.__getitem__)


def _reach(references: tuple[str, ...], read: Callable[[Path], bytes]) -> tuple[str, set[Path]]:
    """The hash of the statements that define these names and the names in them, and their files."""
    waiting = [tuple(reference.split(":")) for reference in references]
    seen, found, paths = set(), set(), set()
    for module, name in waiting:
        if (module, name) in seen or name in _PROSE or not (path := _library_file(module)):
            continue
        seen.add((module, name))
        paths.add(path)
        definitions = _definitions(read(path))
        for each in definitions if name == "*" else definitions.keys() & {name}:
            for described, uses, origin in definitions[each]:
                if origin and _is_followed(origin[0]):
                    waiting.append((".".join(origin), "*") if _library_file(".".join(origin)) else origin)
                else:
                    found.add(described)
                    waiting += [(module, used) for used in uses]
    return digest(sorted(found))[:16], paths


@cache
def _definitions(source: bytes) -> dict[str, list[tuple[str, set[str], tuple[str, str] | None]]]:
    """For each name of a module: the statements that bind it, the names in them, and where it comes from."""
    definitions: dict[str, list] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                origin, name = (getattr(node, "module", ""), alias.name), alias.asname or alias.name
                definitions.setdefault(name.partition(".")[0], []).append((repr(origin), set(), origin))
            continue
        targets = getattr(node, "targets", [getattr(node, "target", node)])
        for name in [node.name] if hasattr(node, "name") else set(_names(targets)):
            definitions.setdefault(name, []).append((ascii(canonical(node)), set(_names(node)), None))
    return definitions


def _names(node: Any) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.AST):
        yield from _names([value for name, value in ast.iter_fields(node) if name not in _UNREAD])
    elif isinstance(node, list):
        for each in node:
            yield from _names(each)


def _is_followed(module: str) -> bool:
    return any(f"{module}.".startswith(f"tdlib.{each}.") for each in _FOLLOWED)


def _library_file(module: str) -> Path | None:
    return next((path for path in _places(LIBRARY.parent, module) if path in _AS_IMPORTED), None)


def _places(folder: Path, module: str) -> tuple[Path, Path]:
    stem = module.replace(".", "/")
    return folder / stem / "__init__.py", folder / f"{stem}.py"


def of_files(files: dict[str, Path]) -> str:
    """Of a user's files, whole, and of the library's methods that they import. Their place has no say."""
    trees = [ast.parse(path.read_bytes(), path) for path in files.values()]
    imports = [each for tree in trees for each in _imports(tree, "") if _is_followed(each[0])]
    ours = [
        f"{module}.{name}:*" if _library_file(f"{module}.{name}") else f"{module}:{name}"
        for module, name in imports
    ]
    return digest([canonical(trees), of_library(*ours)])


def files_of(place: str) -> dict[str, Path]:
    """A user's file or module, and then all of theirs that it imports, each under its module's name.

    Theirs is what lies in the same package, or anywhere but among the installed packages.
    """
    if place.endswith(".py"):
        name = Path(place).stem
        folder: Path | None = Path(place).parent
        files = {name: Path(place)} if Path(place).is_file() else {}
    else:
        name, folder = place, _folder_of(place.partition(".")[0])
        files = dict(reversed(_module_files(folder, place).items()))
    if name not in files or not folder:
        raise InputError(f"There is no {'file' if place.endswith('.py') else 'installed module'} {place}.")
    waiting = list(files)
    for module in waiting:
        package = module if files[module].stem == "__init__" else module.rpartition(".")[0]
        imports = _imports(ast.parse(files[module].read_bytes(), files[module]), package)
        for wanted in sorted({f"{origin}.{each}".strip(".") for origin, each in imports}):
            top = wanted.partition(".")[0]
            home = folder if top == name.partition(".")[0] else _their_folder(top, folder)
            new = {key: path for key, path in _module_files(home, wanted).items() if key not in files}
            files |= new
            waiting += new
    return files


def _imports(tree: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """Each module, with a name that is taken from it, or `*`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "*") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            yield from ((f"{above}.{node.module or ''}".strip("."), alias.name) for alias in node.names)


def _module_files(folder: Path | None, module: str) -> dict[str, Path]:
    """What importing it runs: its packages' files, and its own."""
    names = [module.rsplit(".", cut)[0] for cut in range(module.count("."), -1, -1)] if folder else []
    return {name: path for name in names if folder for path in _places(folder, name)[::-1] if path.is_file()}


def _their_folder(top: str, beside: Path) -> Path | None:
    usual = _folder_of(top)
    if top in ("tdlib", *sys.stdlib_module_names) or (usual and any(map(usual.is_relative_to, INSTALLED))):
        return None
    PathFinder.invalidate_caches()
    return beside if PathFinder.find_spec(top, [str(beside)]) else usual


def _folder_of(top: str) -> Path | None:
    """The folder from which Python would import this module or package."""
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else [None]
    return Path(places[0]).parent if places[0] else None
