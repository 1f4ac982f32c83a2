"""Fetching a data file: checked, and whole or not at all.

pooch cannot do this: it sums a file as it is packed, which differs from mirror to mirror, and has no limit on size.
"""

import gzip
import time
import zlib
from pathlib import Path

import requests

from art_cl.data.catalogue import DataFile
from art_cl.errors import InputError, WriteError
from art_cl.files import written_whole
from art_cl.progress import Progress, silent

ATTEMPTS = 3
TIMEOUT_SECONDS = 15.0
PAUSE_SECONDS = 1.0
MAX_BYTES = 2**30


class _WrongContentError(Exception):
    pass


def obtain(file: DataFile, folder: Path, progress: Progress = silent) -> Path:
    """The file as it lies in `folder`, downloaded first if it is missing."""
    if found := file.locate(folder):
        return found
    destination, causes = folder / file.path, {}
    advice = f"download {file.urls[0]} and save it as {destination}"
    for attempt in range(ATTEMPTS):
        time.sleep(attempt * PAUSE_SECONDS)
        for url in file.urls:
            try:
                _download(file, url, destination, progress)
            except requests.HTTPError as error:
                causes[url] = f"status {str(error).split()[0]}"
            except requests.RequestException as error:
                causes[url] = "timed out" if isinstance(error, requests.Timeout) else "connection failed"
            except (_WrongContentError, gzip.BadGzipFile, EOFError, zlib.error):
                causes[url] = "wrong checksum"
            except WriteError as error:
                raise InputError(f"{str(error).rstrip('.')}; {advice}.") from error
            else:
                return destination
    raise InputError(f"{file.path} could not be fetched ({', '.join(dict.fromkeys(causes.values()))}); {advice}.")


def _download(file: DataFile, url: str, destination: Path, progress: Progress) -> None:
    headers = {"Accept-Encoding": "identity"}
    with (
        written_whole(destination) as draft,
        requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply,
    ):
        reply.raise_for_status()
        size = int(reply.headers.get("Content-Length", 0))
        for chunk in reply.iter_content(2**16):
            draft.write(chunk)
            if draft.tell() > MAX_BYTES:
                raise _WrongContentError
            progress(f"Downloading {file.path}", min(1.0, draft.tell() / size) if size else 0.0)
        draft.seek(0)
        if not file.is_official(draft, packed=True):
            raise _WrongContentError
