"""The user's own modules that trials run: those that the settings name, and all that those import in turn."""

import ast
import hashlib
import importlib.util
import re
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import all_suffixes
from pathlib import Path

from icm.config import Settings
from icm.system.imports import split_import_path

Modules = dict[str, Path]  # each one's file, by its name
_ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")
_IMPORTING_FUNCTIONS = ("import_module", "__import__")
_INSTALLED = {"site-packages", "dist-packages"}


def named_modules(settings: Settings) -> set[str]:
    components = [*settings.env.wrappers, *filter(None, [settings.policy.encoder])]
    paths = [one.id for one in components] + [settings.curiosity.own_class or ""]
    names = {split_import_path(path)[0] for path in paths}
    tasks = (settings.env.id, settings.adapt.model or "")
    return (names | {task.rpartition(":")[0] for task in tasks}) - {""}


def own_modules(names: Iterable[str]) -> Modules:
    """Found by reading their source, so an import inside a function counts before it has run."""
    found: Modules = {}
    waiting, seen = list(names), set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        for module, file in _files_down_to(name):
            if module not in found:
                found[module] = file
                waiting += _imports_of(module, file)
    return found


def checksums(modules: Modules) -> dict[str, str]:
    """Comments and layout are no part of them."""
    sums = {}
    for name, file in sorted(modules.items()):
        tree = _parsed(file)
        sums[name] = hashlib.sha256(ast.unparse(tree).encode() if tree.body else file.read_bytes()).hexdigest()
    return sums


def texts_in(file: Path) -> set[str]:
    constants = (node.value for node in ast.walk(_parsed(file)) if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def _files_down_to(name: str) -> Iterator[tuple[str, Path]]:
    """Of the module and of each package above it. It imports none of them."""
    module, *inner_names = name.split(".")
    spec = importlib.util.find_spec(module) if module.isidentifier() and module not in ("icm", "__main__") else None
    if spec is None:
        return
    folders = [Path(folder) for folder in spec.submodule_search_locations or () if _is_own(Path(folder))]
    if spec.has_location and spec.origin and _is_own(Path(spec.origin)):
        yield module, Path(spec.origin)
    for inner in inner_names:
        module, folders = f"{module}.{inner}", [folder / inner for folder in folders]
        files = [folder / "__init__.py" for folder in folders]
        files += [folder.with_name(inner + suffix) for folder in folders for suffix in all_suffixes()]
        if file := next(filter(Path.is_file, files), None):
            yield module, file


def _is_own(path: Path) -> bool:
    return _INSTALLED.isdisjoint(path.parts) and not path.is_relative_to(sysconfig.get_path("stdlib"))


def _imports_of(module: str, file: Path) -> Iterator[str]:
    packages = module.split(".") if file.stem == "__init__" else module.split(".")[:-1]
    for node in ast.walk(_parsed(file)):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(source, names, level):
                above = packages[: len(packages) + 1 - level] if level else []
                yield from (".".join(filter(None, [*above, source, alias.name])) for alias in names)
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(_IMPORTING_FUNCTIONS):
                    yield name
            case ast.Constant(str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
                yield entry_point[1]


def _parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # a compiled module, or one whose import will say what is wrong
        return ast.Module([], [])
