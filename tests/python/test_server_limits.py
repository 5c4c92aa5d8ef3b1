"""The limits on the queue, connections, memory, headers and time, and draining."""

import json
import select
import signal
import socket
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPResponse

import anthropic
import openai
import pytest
from serving import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    HELLO,
    NATIVE,
    PATIENCE,
    event_data,
    launch,
    serve,
    wait_until,
)

pytestmark = pytest.mark.threaded

SHORT = {"prompt": "Hello", "max_tokens": 1}
# Its events soon fill the sockets' buffers, and then it waits for its reader.
HEAVY = ENDLESS | {"stream": True, "logprobs": 20, "n": 16}
REQUESTS = "brisk_http_requests"
BODY_BYTES = "brisk_http_body_bytes"


def dial(server):
    return socket.create_connection((server.host, server.port), timeout=PATIENCE)


def head(length, path=COMPLETIONS, more=""):
    headers = f"Host: localhost\r\nContent-Length: {length}\r\n{more}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode()


def begin(server, length):
    """A request that has been let in, and has sent none of its body."""
    peer = dial(server)
    peer.sendall(head(length, more="Expect: 100-continue\r\n"))
    assert peer.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return peer


def response_on(peer):
    response = HTTPResponse(peer)
    response.begin()
    return response


def busy_error(response):
    assert (response.status, response.getheader("Retry-After")) == (429, "1")
    return json.load(response)["error"]


def padded(size):
    return json.dumps(SHORT | {"padding": "x" * size}).encode()


def test_a_full_queue_refuses_in_every_dialect(brisk, tiny_model):
    with serve(brisk, tiny_model, "--max-queue", 2, "-t", 1) as server, ExitStack() as stack:
        late = stack.enter_context(begin(server, len(padded(0))))  # it has no place yet
        held = [
            stack.enter_context(closing(server.send(COMPLETIONS, ENDLESS | {"stream": stream})))
            for stream in (False, True)
        ]
        wait_until(lambda: server.figure(REQUESTS) == 2)

        late.sendall(padded(0))
        assert "--max-queue" in busy_error(response_on(late))["message"]
        with pytest.raises(openai.RateLimitError) as refusal:
            server.client().chat.completions.create(model="", messages=HELLO, stream=True)
        assert "--max-queue" in refusal.value.body["message"]
        assert refusal.value.code == "rate_limit_exceeded"
        with pytest.raises(openai.RateLimitError):
            server.client().embeddings.create(model="", input="Hello")
        client = anthropic.Anthropic(base_url=server.url, api_key="unused", max_retries=0)
        with pytest.raises(anthropic.RateLimitError) as refusal:
            client.messages.create(model="", messages=HELLO, max_tokens=1)
        assert refusal.value.body["error"]["type"] == "rate_limit_error"
        with closing(server.send(NATIVE, SHORT)) as native:
            assert busy_error(native.getresponse())["code"] == 429
        assert server.ask("/health")[0] == server.ask("/v1/models")[0] == 200
        assert server.refusals("queue") == 5

        held[0].close()
        wait_until(lambda: server.figure(REQUESTS) == 1)
        for _ in range(10):  # the one free place is free again as soon as a reply is over
            server.post(COMPLETIONS, **SHORT)
            server.stream(COMPLETIONS, **SHORT)


def test_large_bodies_share_a_limit_that_small_ones_escape(brisk, tiny_model):
    large = padded(1 << 20)
    with serve(brisk, tiny_model, "--max-body-memory", "1M") as server, ExitStack() as stack:
        uploads = [stack.enter_context(begin(server, len(large))) for _ in range(8)]
        assert server.figure(BODY_BYTES) == 0  # a declared length costs nothing
        assert server.ask(COMPLETIONS, large)[0] == 200

        for upload in uploads[:2]:
            upload.sendall(large[:-1])
        wait_until(lambda: server.figure(BODY_BYTES) == 1 << 20)
        small_but_heavy = SHORT | {"padding": [{}] * 1000}
        for body in (large, small_but_heavy):
            with closing(server.send(COMPLETIONS, body)) as refused:
                assert "--max-body-memory" in busy_error(refused.getresponse())["message"]
        server.post(COMPLETIONS, **SHORT)
        with closing(server.connect()) as keyless:  # its body is not kept, so it needs no room
            keyless.request("GET", "/health", large)
            assert keyless.getresponse().status == 200
        assert server.refusals("memory") == 2

        uploads[0].sendall(large[-1:])
        assert response_on(uploads[0]).status == 200
        uploads[1].close()
        wait_until(lambda: server.figure(BODY_BYTES) == 0)


def test_connections_past_the_limit_are_told_so(brisk, tiny_model):
    with serve(brisk, tiny_model, "--max-connections", 3) as server, ExitStack() as stack:
        idle = [stack.enter_context(dial(server)) for _ in range(3)]
        crowd = [stack.enter_context(closing(server.send(COMPLETIONS, SHORT))) for _ in range(50)]
        for one in crowd:
            response = one.getresponse()
            assert response.getheader("Connection") == "close"
            assert "--max-connections" in busy_error(response)["message"]
        assert server.ask("/health")[0] == 200
        assert server.refusals("connections") == 50
        assert server.figure("brisk_http_connections") == 3

        idle[0].sendall(head(len(padded(0))) + padded(0))
        assert response_on(idle[0]).status == 200
        idle[1].close()
        wait_until(lambda: server.ask(COMPLETIONS, SHORT)[0] == 200)


def test_long_headers_are_refused(brisk, tiny_model):
    with serve(brisk, tiny_model) as server:
        assert server.ask(COMPLETIONS, SHORT, {"Cookie": "x" * 32_600})[0] == 200
        status, reply = server.ask(COMPLETIONS, SHORT, {"Padding": "x" * 40_000})
        assert status == 431
        assert "32 KiB" in reply["error"]["message"]
        with closing(server.send("/health", headers={"Padding": "x" * 200_000})) as longer:
            assert longer.getresponse().status == 431


def test_clients_that_keep_the_server_waiting_are_cut_off(brisk, tiny_model):
    with serve(brisk, tiny_model, "--timeout", 0.5, "-t", 1) as server, ExitStack() as stack:
        patient = stack.enter_context(closing(server.send(COMPLETIONS, ENDLESS)))
        stack.enter_context(closing(server.send(COMPLETIONS, HEAVY)))
        silent, used, in_headers, in_body = (stack.enter_context(dial(server)) for _ in range(4))
        used.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        response_on(used).read()
        in_headers.sendall(b"GET /health HTTP/1.1\r\nPadding: ")
        in_body.sendall(head(1 << 20))

        def all_are_closed():
            for dribbling in (in_headers, in_body):
                with suppress(ConnectionError):
                    dribbling.send(b" ")
            return len(select.select([silent, used, in_headers, in_body], [], [], 0)[0]) == 4

        wait_until(all_are_closed)
        assert silent.recv(1) == used.recv(1) == b""
        wait_until(lambda: server.log().count("past --timeout") == 2)  # the body and the stream
        assert server.refusals("timeout") == 2
        assert server.figure(REQUESTS) == 1
        server.process.terminate()
        assert patient.getresponse().status == 503  # it was the oldest, and is still there
        assert server.process.wait(PATIENCE) == 0


def test_a_whole_reply_may_be_long_but_must_be_read(brisk, tiny_model):
    body = json.dumps({"content": "x1" * 150_000, "with_pieces": True}).encode()
    with serve(brisk, tiny_model, "--timeout", 1) as server, socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect((server.host, server.port))
        stalled.sendall(head(len(body), "/tokenize") + body)
        assert len(server.ask("/tokenize", body)[1]["tokens"]) >= 300_000
        wait_until(lambda: server.refusals("timeout") == 1)
        assert server.figure(BODY_BYTES) == 0


# ---- Stopping ----


def start_draining(server):
    server.process.terminate()
    wait_until(lambda: server.ask("/health")[0] == 503)


def test_sigterm_lets_open_requests_finish(brisk, tiny_model, tmp_path):
    request = {"prompt": "x1" * 100, "max_tokens": 8, "ignore_eos": True, "stream": True}
    body = json.dumps(request).encode()
    flags = ["--drain-timeout", 10 * PATIENCE, "--cache-dir", tmp_path, "-t", 1]
    with serve(brisk, tiny_model, *flags) as server, begin(server, len(body)) as uploading:
        with closing(server.send(COMPLETIONS, ENDLESS | {"stream": True})) as running:
            events = running.getresponse()
            start_draining(server)
            with closing(server.send(CHAT, {"messages": HELLO})) as new:
                refusal = new.getresponse()
                assert (refusal.status, refusal.getheader("Connection")) == (503, "close")
            generated = server.figure("brisk_generated_tokens_total")
            while server.figure("brisk_generated_tokens_total") == generated:
                assert b'"error"' not in events.read(10_000)
            events.close()

        uploading.sendall(body)
        *_, last, done = event_data(response_on(uploading).read())
        assert (json.loads(last)["timings"]["predicted_n"], done) == (8, "[DONE]")
        assert server.process.wait(PATIENCE) == 0
    with serve(brisk, tiny_model, *flags) as server:
        assert server.stream(COMPLETIONS, **request)[-1]["timings"]["cache_n"] >= 64


@pytest.mark.parametrize(
    ("number", "seconds"), [(signal.SIGTERM, 0.2), (signal.SIGINT, 10 * PATIENCE)]
)
def test_the_deadline_and_ctrl_c_end_the_rest(brisk, tiny_model, number, seconds):
    with (
        serve(brisk, tiny_model, "--drain-timeout", seconds, "-t", 1) as server,
        closing(server.send(COMPLETIONS, ENDLESS)) as running,
    ):
        wait_until(lambda: server.figure(REQUESTS) == 1)
        sent = time.monotonic()
        server.process.send_signal(number)
        assert "stopping" in json.load(running.getresponse())["error"]["message"]
        assert number == signal.SIGINT or time.monotonic() - sent >= seconds
        assert server.process.wait(PATIENCE) == 0


def test_a_second_signal_does_not_wait(brisk, tiny_model):
    with launch([brisk, "serve", tiny_model, "--port", 0]) as server, begin(server, 1):
        start_draining(server)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == -signal.SIGTERM
