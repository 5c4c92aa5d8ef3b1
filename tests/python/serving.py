"""Running `brisk serve` on loopback for a test, and talking to it."""

import http.client
import json
import os
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import openai

PATIENCE = 120  # seconds; reached only when something is broken
CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
NATIVE = "/completion"
HELLO = [{"role": "user", "content": "Hello"}]
# It slides, so that only its client or the server can end it.
ENDLESS = {"prompt": "Hello", "ignore_eos": True, "truncation": "auto", "max_tokens": 10**9}


def wait_until(condition: Callable[[], object], patience: float = PATIENCE) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class Server:
    def __init__(self, process: "subprocess.Popen[str]", log_file: IO[bytes]) -> None:
        self.process = process
        self.log_file = log_file
        assert process.stdout
        lines = (line for line in process.stdout if line.startswith("Listening on "))
        line = next(lines, None)
        assert line, self.log()
        self.url = line.split()[-1]
        self.host = urlsplit(self.url).hostname or ""
        self.port = urlsplit(self.url).port or 0
        self.trust: ssl.SSLContext | None = None  # set it to speak TLS

    def log(self) -> str:
        return Path(self.log_file.name).read_text(errors="replace")

    def client(self, key: str = "unused") -> openai.OpenAI:
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)

    def connect(self) -> http.client.HTTPConnection:
        if self.trust:
            return http.client.HTTPSConnection(
                self.host, self.port, timeout=PATIENCE, context=self.trust
            )
        return http.client.HTTPConnection(self.host, self.port, timeout=PATIENCE)

    def send(
        self, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> http.client.HTTPConnection:
        """Posts a dict as JSON and anything else as it is; with no body, gets."""
        connection = self.connect()
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, dict(headers or {}))
        return connection

    def ask(
        self, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> tuple[int, Any]:
        with closing(self.send(path, body, headers)) as connection:
            response = connection.getresponse()
            assert response.getheader("Content-Type") == "application/json"
            return response.status, json.loads(response.read().decode())

    def post(self, path: str, **body: Any) -> Any:
        status, reply = self.ask(path, body)
        assert status == 200, reply
        return reply

    def stream(self, path: str, **body: Any) -> list[Any]:
        with closing(self.send(path, body | {"stream": True})) as connection:
            response = connection.getresponse()
            assert response.getheader("Content-Type", "").startswith("text/event-stream")
            chunks = event_data(response.read())
        assert path == NATIVE or chunks.pop() == "[DONE]"
        return [json.loads(chunk) for chunk in chunks]

    def scrape(self) -> str:
        with closing(self.send("/metrics")) as connection:
            response = connection.getresponse()
            assert response.getheader("Content-Type", "").startswith("text/plain; version=0.0.4")
            return response.read().decode()

    def figure(self, name: str) -> float:
        """One sample of /metrics, named with its labels."""
        samples = dict(line.rsplit(" ", 1) for line in self.scrape().splitlines())
        return float(samples[name])

    def refusals(self, reason: str) -> float:
        return self.figure(f'brisk_http_refusals_total{{reason="{reason}"}}')

    def is_idle(self) -> bool:
        def ticks() -> int:
            fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")")[-1].split()
            return int(fields[11]) + int(fields[12])

        before = ticks()
        time.sleep(0.2)
        return ticks() - before <= 1


def event_data(stream: bytes) -> list[str]:
    events = [event for event in stream.decode().split("\n\n") if event and event[0] != ":"]
    assert all(event.startswith("data: ") and len(event.splitlines()) == 1 for event in events)
    return [event.removeprefix("data: ") for event in events]


@contextmanager
def launch(command: Sequence[object], **options: Any) -> Iterator[Server]:
    """Runs a command that starts a server, and kills what is left of it afterwards."""
    with (
        tempfile.NamedTemporaryFile("ab") as log_file,
        subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log_file,
            text=True,
            start_new_session=True,
            **options,
        ) as process,
    ):
        try:
            yield Server(process, log_file)
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def serve(brisk: Path, model: Path, *flags: object) -> Iterator[Server]:
    """Also checks that the server stops cleanly, which is when a sanitizer reports leaks."""
    with launch([brisk, "serve", model, "--port", 0, "--drain-timeout", 0, *flags]) as server:
        yield server
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0, server.log()


def has_ipv6() -> bool:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True
