"""Writing into a folder that users write to as well. Only what art-cl wrote there is ever replaced or removed."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from art_cl.errors import InputError
from art_cl.files import write_bytes

LEDGER = ".art-cl-files.json"


class OwnedFiles:
    """A ledger of checksums tells art-cl's files from users', and from those that users have edited since."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._sums = {str(name): list(sums) for name, sums in json.loads((folder / LEDGER).read_bytes()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            self._sums = {}

    def check_free(self, names: Iterable[str]) -> None:
        """For files that must have exactly these names."""
        for name in names:
            if not self._is_free(name):
                raise InputError(f"{self._folder} already holds a {name}; choose another --out, or remove it.")

    def adopt(self, name: str) -> None:
        """Take as art-cl's a file that the ledger has never listed."""
        if name not in self._sums and (present := self._present_sum(name)):
            self._sums[name] = [present]

    def write(self, files: Mapping[str, bytes]) -> dict[str, Path]:
        """Where each file went: under its name or, if that is taken, under the name with a number."""
        places = {name: self._place_for(name, content) for name, content in files.items()}
        # The ledger goes first and keeps the present sums, so that a kill at any point disowns nothing.
        for name, place in places.items():
            self._sums[place] = [_sum(files[name]), *filter(None, [self._present_sum(place)])]
        write_bytes(self._folder / LEDGER, json.dumps(self._sums).encode())
        for name, place in places.items():
            write_bytes(self._folder / place, files[name])
        return {name: self._folder / place for name, place in places.items()}

    def remove_others(self, subfolder: str, kept: Iterable[Path]) -> None:
        """Delete the files that art-cl wrote there earlier, which would now be out of date."""
        for path in set((self._folder / subfolder).glob("*")) - set(kept):
            if self._is_free(f"{subfolder}/{path.name}"):
                path.unlink()

    def _place_for(self, name: str, content: bytes) -> str:
        stem, dot, suffix = name.rpartition(".")
        numbered = (f"{stem}-{number}{dot}{suffix}" for number in itertools.count(2))
        places = itertools.chain([name], numbered)
        return next(place for place in places if self._is_free(place) or self._present_sum(place) == _sum(content))

    def _is_free(self, name: str) -> bool:
        return not os.path.lexists(self._folder / name) or self._present_sum(name) in self._sums.get(name, ())

    def _present_sum(self, name: str) -> str | None:
        path = self._folder / name
        return _sum(path.read_bytes()) if path.is_file() and not path.is_symlink() else None


def _sum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
