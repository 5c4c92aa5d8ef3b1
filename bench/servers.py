"""Running a server on loopback while it is measured."""

import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from startup import free_port


class Server(NamedTuple):
    url: str
    pid: int


def is_healthy(url: str) -> bool:
    try:
        with urllib.request.urlopen(f"{url}/health", timeout=10):
            return True
    except OSError:  # not listening yet, or still loading
        return False


@contextmanager
def started(command: list[str]) -> Iterator[Server]:
    """Gives brisk's server or llama.cpp's, once it is ready."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*command, "--port", str(port)], stdout=quiet, stderr=quiet) as server:
        try:
            while not is_healthy(url):
                if server.poll() is not None:
                    sys.exit(f"{' '.join(command)} did not start")
                time.sleep(0.1)
            yield Server(url, server.pid)
        finally:
            server.kill()


@contextmanager
def serving(command: list[str]) -> Iterator[str]:
    """Gives just its URL."""
    with started(command) as server:
        yield server.url
