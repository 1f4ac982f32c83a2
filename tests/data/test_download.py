"""Downloads, against a server on loopback."""

import gzip
import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from art_cl.data import download
from art_cl.data.catalogue import DataFile
from art_cl.errors import InputError

CONTENT = bytes(range(256)) * 50
PACKED = gzip.compress(CONTENT)


class Mirror(BaseHTTPRequestHandler):
    """The first part of the path says how to behave."""

    def do_GET(self):
        kind = self.path.split("/")[1]
        self.server.requests.append(kind)
        if kind == "flaky":
            kind = "good" if self.server.requests.count("flaky") == 3 else "absent"
        if kind == "slow":
            time.sleep(0.5)
            return
        body = {"page": b"<html>Sorry</html>", "other": gzip.compress(b"x")}.get(kind, PACKED)
        self.send_response(404 if kind == "absent" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:99] if kind == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setattr(download, "PAUSE_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    server.requests = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def file(*kinds):
        mirrors = tuple(f"http://127.0.0.1:{server.server_port}/{kind}/" for kind in kinds)
        return DataFile("SET/raw/train-ubyte.gz", mirrors, f"sha256:{hashlib.sha256(CONTENT).hexdigest()}")

    file.requests = server.requests
    yield file
    server.shutdown()
    server.server_close()


def files_in(folder):
    return [path.name for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("mirrors", [["good"], ["absent", "page", "cut", "other", "good"], ["flaky"]])
def test_fetches_once_through_mirrors_and_retries(served, tmp_path, mirrors):
    shares = []
    path = download.obtain(served(*mirrors), tmp_path, lambda _, share: shares.append(share))
    assert (path.read_bytes(), files_in(tmp_path), shares[-1]) == (PACKED, ["train-ubyte.gz"], 1)
    asked = len(served.requests)
    assert download.obtain(served(*mirrors), tmp_path) == path
    assert len(served.requests) == asked


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("absent", "status 404"),
        ("page", "wrong checksum"),
        ("other", "wrong checksum"),
        ("cut", "connection failed"),
        ("slow", "timed out"),
    ],
)
def test_a_failure_leaves_nothing_and_says_what_to_put_where(served, tmp_path, monkeypatch, kind, cause):
    if kind == "slow":
        monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(InputError, match=cause) as error:
        download.obtain(served(kind), tmp_path)
    assert f"{served(kind).urls[0]} and save it as {tmp_path / 'SET/raw/train-ubyte.gz'}" in str(error.value)
    assert files_in(tmp_path) == []


def test_a_folder_that_cannot_be_written_is_named_at_once(served, tmp_path):
    (tmp_path / "SET").write_text("in the way")
    with pytest.raises(InputError, match="cannot be written"):
        download.obtain(served("good"), tmp_path)
    assert served.requests == []
