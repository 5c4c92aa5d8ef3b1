"""The soak's clients, good and bad. They speak HTTP by hand, so that they can stop anywhere."""

import asyncio
import hashlib
import json
import random
import socket
import struct
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

from answers import answer_of
from serving import CHAT, COMPLETIONS, PATIENCE
from soak_requests import Request, torrent, well_formed

USUAL_REQUESTS = 1000
NOVEL_SHARE = 0.1  # of requests; they keep every cache turning over
GONE = (ConnectionError, asyncio.IncompleteReadError)


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def digest(body: bytes) -> bytes:
    return hashlib.sha1(json.dumps(answer_of(body)).encode()).digest()


def message(request: Request, *headers: str) -> bytes:
    path, body = request
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1"]
    lines += headers or [f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, "", ""]).encode() + body


async def read_reply(reader: asyncio.StreamReader) -> Reply:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    status = int(first.split()[1])
    if "content-length" in headers:
        return Reply(status, headers, await reader.readexactly(int(headers["content-length"])))
    chunks = [b"-"]
    while chunks[-1]:
        size = int(await reader.readuntil(b"\r\n"), 16)
        chunks.append((await reader.readexactly(size + 2))[:-2])
    return Reply(status, headers, b"".join(chunks[1:]))


class Visit:
    """One connection. Each public method is a way to behave on it, and names its outcome."""

    def __init__(
        self,
        crowd: "Crowd",
        chooser: random.Random,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
    ) -> None:
        self.crowd = crowd
        self.chooser = chooser
        self.reader, self.writer = streams

    def _request(self) -> Request:
        is_novel = self.chooser.random() < NOVEL_SHARE
        return well_formed(self.chooser.randrange(1 << 30 if is_novel else USUAL_REQUESTS))

    async def _hear(self, request: Request) -> str:
        reply = await read_reply(self.reader)
        if reply.status == 429:
            await asyncio.sleep(int(reply.headers["retry-after"]))
            return "told to retry"
        assert reply.status == 200, (request, reply)
        self.crowd.answers[request].add(digest(reply.body))
        return "answered"

    async def ask(self) -> str:
        request = self._request()
        self.writer.write(message(request))
        return await self._hear(request)

    async def ask_again(self) -> str:
        outcome = await self.ask()
        if outcome != "answered":
            return outcome
        self.crowd.outcomes[outcome] += 1
        return await self.ask()

    async def cancel(self) -> str:
        whole = message(self.chooser.choice([self._request(), torrent(0)]))
        self.writer.write(whole[: self.chooser.randrange(3 * len(whole))])
        await asyncio.sleep(self.chooser.choice([0, 0.002, 0.05, 1]) * self.chooser.random())
        if self.chooser.random() < 0.5 and not self.writer.is_closing():
            reset = struct.pack("ii", 1, 0)
            self.writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, reset
            )
        return "cancelled"

    async def stall_sending(self) -> str:
        whole = message(self._request())
        self.writer.write(whole[: self.chooser.randrange(len(whole))])
        with suppress(*GONE):
            await self.reader.read()  # until the server hangs up
        return "stalled while sending, and was dropped"

    async def stall_reading(self) -> str:
        request = torrent(self.chooser.randrange(4))
        self.writer.write(message(request))
        await asyncio.sleep(self.chooser.uniform(0, 3 * self.crowd.idle_seconds))
        try:
            return f"stalled while reading, and was {await self._hear(request)}"
        except GONE:
            return "stalled while reading, and was dropped"

    async def overflow(self) -> str:
        long_prompt = json.dumps({"prompt": "x" * self.chooser.randint(2000, 100_000)}).encode()
        sent, status = self.chooser.choice(
            [
                (message((COMPLETIONS, long_prompt)), 400),
                (message((CHAT, b'{"messages":' + b"[" * 10_000)), 400),
                (message((COMPLETIONS, b'{"prompt": "a", "n": 100000}')), 400),
                (message((CHAT, b""), f"Content-Length: {1 << 40}"), 413),
            ]
        )
        self.writer.write(sent)
        reply = await read_reply(self.reader)
        assert reply.status in (status, 429), reply
        assert json.loads(reply.body)["error"]["message"]
        return f"overflowed, and got {reply.status}"

    async def babble(self) -> str:
        noise = self.chooser.randbytes(self.chooser.randint(1, 2000))
        chunked = message((CHAT, noise), "Transfer-Encoding: chunked")
        self.writer.write(
            self.chooser.choice([noise, chunked, message((CHAT, b""), "X: y" * 50_000)])
        )
        with suppress(*GONE, TimeoutError):
            await asyncio.wait_for(self.reader.read(1), 1)
        return "sent what is not HTTP"

    async def garble(self) -> str:
        path, body = self._request()
        damaged = bytearray(body)
        for _ in range(self.chooser.randint(1, 4)):
            damaged[self.chooser.randrange(len(body))] = self.chooser.randrange(256)
        self.writer.write(message((path, bytes(damaged))))
        reply = await read_reply(self.reader)
        assert reply.status in (200, 400, 429), (damaged, reply)
        return f"sent a damaged body, and got {reply.status}"


HABITS = {
    Visit.ask: 40,
    Visit.ask_again: 15,
    Visit.cancel: 20,
    Visit.stall_sending: 2,
    Visit.stall_reading: 0.1,
    Visit.overflow: 6,
    Visit.babble: 6,
    Visit.garble: 7,
}


class Crowd:
    def __init__(self, port: int, seed: int, idle_seconds: int) -> None:
        self.port = port
        self.seed = seed
        self.idle_seconds = idle_seconds
        # Parsing a stalled reader's reply holds all clients up, perhaps past a short timeout.
        self.habits = HABITS | ({Visit.stall_reading: 0} if idle_seconds < 10 else {})
        self.outcomes: Counter[str] = Counter()
        self.answers: dict[Request, set[bytes]] = defaultdict(set)
        self.resident: list[float] = []

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        line = socket.socket()
        line.setblocking(False)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 14)  # a stall is soon felt
        await asyncio.get_running_loop().sock_connect(line, ("127.0.0.1", self.port))
        return await asyncio.open_connection(sock=line)

    async def visit_until(self, deadline: float, number: int) -> None:
        chooser = random.Random(f"{self.seed} {number}")
        while time.monotonic() < deadline:
            habit = chooser.choices(list(self.habits), list(self.habits.values()))[0]
            visit = Visit(self, chooser, await self._connect())
            try:
                outcome = await asyncio.wait_for(habit(visit), PATIENCE)
            finally:
                visit.writer.close()
            self.outcomes[outcome] += 1
