"""A hash of the code that a paper's trials run.

It covers the paper's modules but `figures.py`, and the `data` and `nn` modules that they import,
directly or not. It hashes syntax trees in a form of our own, because `ast.dump` differs between
Python versions; comments, docstrings, layout and line ends never reach it.
"""

import ast
import hashlib
import importlib.util
import sys
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

SHARED_PACKAGES = ("icml25.data", "icml25.nn")
LIBRARY = Path(__file__).parents[2]

_HAS_DOCSTRING = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
_parsing = threading.Lock()  # two threads in `ast.parse` can crash Python 3.11 (CPython gh-106905)


def fingerprint(package: str) -> str:
    """The fingerprint of the imported paper `package`, from its source on disk."""
    digest = hashlib.sha256()
    for name, path in sorted(covered_modules(package).items()):
        digest.update(f"{name}\n{canonical(path.read_bytes())}\n".encode())
    return digest.hexdigest()[:16]


def installed_code(package: str) -> str:
    """A hash of all that a worker could run for the paper `package`, with nothing imported."""
    digest = hashlib.sha256()
    for name in (package, "icml25.harness", *SHARED_PACKAGES):
        for path in sorted(LIBRARY.joinpath(*name.split(".")).glob("*.py")):
            if path.stem != "figures" and path.stem.isidentifier():
                digest.update(f"{name}.{path.stem}\n{canonical(path.read_bytes())}\n".encode())
    return digest.hexdigest()[:16]


def covered_modules(package: str) -> dict[str, Path]:
    """The source file of each module that the fingerprint covers."""
    folder = Path(sys.modules[package].__path__[0])
    modules = {}
    for path in folder.rglob("*.py"):
        parts = path.relative_to(folder).with_suffix("").parts
        if parts[0] != "figures" and all(map(str.isidentifier, parts)):
            modules[".".join((package, *parts)).removesuffix(".__init__")] = path
    unread = list(modules)
    while unread:
        name = unread.pop()
        for target in imports(name, modules[name]):
            shared = any(f"{target}.".startswith(f"{prefix}.") for prefix in SHARED_PACKAGES)
            if shared and target not in modules and (source := _source(target)):
                modules[target] = source
                unread.append(target)
    return modules


def imports(module: str, path: Path) -> Iterator[str]:
    """Every dotted name that the module imports, at any depth, with its parent packages."""
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(_parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[: i + 1]) for i in range(len(parts)))


@cache
def canonical(source: bytes) -> str:
    """Python source reduced to what it does."""
    return _dump(_parse(source))


def _parse(source: bytes) -> ast.Module:
    with _parsing:
        return ast.parse(source)


def _source(module: str) -> Path | None:
    base = LIBRARY.joinpath(*module.split("."))
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


def _dump(node: Any) -> str:
    if isinstance(node, list):
        return f"[{','.join(map(_dump, node))}]"
    if isinstance(node, ast.Constant):
        return f"Constant({node.value!a})"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = dict(ast.iter_fields(node))
    if isinstance(node, _HAS_DOCSTRING) and ast.get_docstring(node, clean=False) is not None:
        fields["body"] = node.body[1:]
    if isinstance(node, ast.JoinedStr):  # Python 3.12 puts empty strings in format specifications
        fields["values"] = [v for v in node.values if getattr(v, "value", None) != ""]
    # A field that a newer Python adds is empty in code that an older one can read.
    kept = (f"{name}={_dump(v)}" for name, v in sorted(fields.items()) if v not in (None, []))
    return f"{type(node).__name__}({','.join(kept)})"
