"""Code that a user names by file.py:Object or module:Object. A file travels as text, so workers need no shared disk."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, Self


@dataclass(frozen=True)
class Code:
    """`fingerprint` covers the file and those of its neighbours that it imports."""

    address: str
    folder: str
    text: str | None = None
    fingerprint: str = ""

    @classmethod
    def find(cls, address: str) -> Self:
        place = address.rpartition(":")[0]
        if place.endswith(".py"):
            file = Path(place).expanduser().resolve()
            text = importlib.util.decode_source(file.read_bytes())
            return cls(address, str(file.parent), text, fingerprint_of(file, file.parent))
        code = cls(address, str(Path.cwd()))
        with code.importable(), redirect_stdout(sys.stderr):
            module = Path(getattr(resolve_name(place), "__file__", None) or "")
        return cls(address, code.folder, None, fingerprint_of(module, module.parents[place.count(".")]))

    def load(self) -> Any:
        place, _, name = self.address.rpartition(":")
        if self.text is None:
            with self.importable():
                return resolve_name(self.address)
        return reduce(getattr, name.split("."), _module(place, self.folder, self.text, self.fingerprint))

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let the code import its neighbours, as `python file.py` would."""
        sys.path.insert(0, self.folder)
        try:
            yield
        finally:
            sys.path.remove(self.folder)


def fingerprint_of(file: Path, root: Path) -> str:
    """Of a file and of all under `root` that it may import. An installed library counts by that file alone."""
    if file.suffix != ".py":
        return ""
    root = root.parent if file.name == "__init__.py" else root
    is_installed = "site-packages" in file.parts or file.is_relative_to(sysconfig.get_path("stdlib"))
    found, pending = {file}, [] if is_installed else [file]
    while pending:
        for name in _imported_names(pending.pop()):
            new = {*root.glob(f"{name}.py"), *root.glob(f"{name}/**/*.py")} - found
            found |= new
            pending += new
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(found))).hexdigest()


def _imported_names(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # it then imports nothing, and is an error only if it is run
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield file.parent.name if node.level else str(node.module).partition(".")[0]


@cache
def _module(place: str, folder: str, text: str, fingerprint: str) -> ModuleType:
    from art_cl.seeds import seeded

    module = ModuleType(f"art_cl_users_{fingerprint[:12]}")
    module.__file__ = place
    sys.modules[module.__name__] = module
    # Weights drawn on import must be the same in every process, and standard output is the result's.
    with Code(place, folder).importable(), seeded(0), redirect_stdout(sys.stderr):
        exec(compile(text, place, "exec", dont_inherit=True), vars(module))
    return module
