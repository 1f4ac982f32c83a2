"""A frozen backbone's features, each under the fingerprint of its sample, so that only changed samples are computed."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from art_cl.data.lazy import at_once
from art_cl.progress import Tick, silent

_MOST_HELD = 2**18  # samples in memory
_TABLE = "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB, checksum INTEGER)"


class FeatureStore:
    """In memory, and in one SQLite file for the model. Features that are damaged there are computed again."""

    def __init__(self, fingerprint: str) -> None:
        folder = Path(os.environ.get("ART_CL_FEATURES") or user_cache_path("art-cl") / "features")
        self._file = folder / f"{fingerprint}.sqlite"
        self._held: dict[bytes, bytes] = {}

    def features(
        self, rows: np.ndarray, compute: Callable[[np.ndarray], np.ndarray], lasting: bool, tick: Tick = silent
    ) -> np.ndarray:
        """In float32. Only `lasting` samples go to the disk, so that augmented and poisoned ones do not fill it."""
        parts, size = [], at_once(rows)
        for start in range(0, len(rows), size):
            parts.append(self._of_block(np.asarray(rows[start : start + size]), compute, lasting))
            tick(min(1.0, (start + size) / len(rows)))
        return np.concatenate(parts)

    def _of_block(self, rows: np.ndarray, compute: Callable[[np.ndarray], np.ndarray], lasting: bool) -> np.ndarray:
        keys = list(map(_key, rows))
        found = {key: self._held[key] for key in keys if key in self._held}
        if len(found) < len(keys) and self._file.exists():
            found |= self._read(keys)
        if lacking := {key: place for place, key in enumerate(keys) if key not in found}:
            computed = compute(rows[list(lacking.values())]).astype(np.float32)
            found |= zip(lacking, map(np.ndarray.tobytes, computed), strict=True)
            if lasting:
                self._write({key: found[key] for key in lacking})
        if len(self._held) > _MOST_HELD:
            self._held.clear()
        self._held |= found
        return np.frombuffer(b"".join(map(found.__getitem__, keys)), np.float32).reshape(len(keys), -1)

    def _read(self, keys: list[bytes]) -> dict[bytes, bytes]:
        stored = self._execute(f"SELECT * FROM features WHERE key IN ({','.join('?' * len(keys))})", keys)
        return {key: value for key, value, checksum in stored if checksum == _checksum(key, value)}

    def _write(self, features: dict[bytes, bytes]) -> None:
        cells = [cell for key, value in features.items() for cell in (key, value, _checksum(key, value))]
        self._execute(f"REPLACE INTO features VALUES {','.join(['(?, ?, ?)'] * len(features))}", cells)

    def _execute(self, statement: str, values: list[Any]) -> list[Any]:
        with suppress(OSError):
            self._make_private()
            try:
                with closing(sqlite3.connect(self._file, timeout=60)) as connection, connection:
                    connection.execute(_TABLE)
                    return connection.execute(statement, values).fetchall()
            except sqlite3.OperationalError:  # busy, full or read-only
                pass
            except sqlite3.DatabaseError:
                self._file.unlink()
        return []

    def _make_private(self) -> None:
        """Features betray their samples, and the folder may be one that others can read."""
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(self._file, os.O_CREAT | os.O_RDONLY, 0o600))
        for file in self._file.parent.glob("[0-9a-f]" * 64 + "-*.sqlite"):
            with suppress(OSError):  # it may be another user's
                file.chmod(0o600)


@cache
def store_of(fingerprint: str) -> FeatureStore:
    return FeatureStore(fingerprint)


def _checksum(key: object, value: object) -> int:
    """−1 where damage has changed a cell's type."""
    return zlib.crc32(key + value) if isinstance(key, bytes) and isinstance(value, bytes) else -1


def _key(row: np.ndarray | str) -> bytes:
    content = row.encode(errors="surrogatepass") if isinstance(row, str) else repr(row.shape).encode() + row.tobytes()
    return hashlib.sha256(content).digest()[:16]
