"""Listening, keys, limits, disconnects, crowds and signals."""

import json
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import openai
import pytest
from serving import CHAT, COMPLETIONS, HELLO, PATIENCE, event_data, has_ipv6, serve, wait_until
from tiny_models import write_gguf

pytestmark = pytest.mark.threaded

# Each of these would take many minutes, so a test ends only if the work is really dropped.
CONTEXT = 1 << 20
LONG_PREFILL = {"prompt": "x1" * (CONTEXT // 3)}
LONG_DECODE = {"prompt": "Hello", "ignore_eos": True}


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.gguf"
    return write_gguf(path, metadata={"llama.context_length": CONTEXT})


@pytest.fixture
def server(brisk, long_model):
    with serve(brisk, long_model, "-c", CONTEXT, "-t", 1) as running:
        yield running


def cancellations(server):
    return server.log().count("cancelled by the client")


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("work", [LONG_PREFILL, LONG_DECODE], ids=["prefill", "decode"])
def test_disconnect_cancels(server, work, stream):
    with closing(server.send(COMPLETIONS, work | {"stream": stream})):
        wait_until(lambda: not server.is_idle())
    wait_until(lambda: cancellations(server) == 1)
    wait_until(server.is_idle, patience=30)
    assert server.post(CHAT, messages=HELLO, max_tokens=1)["usage"]["completion_tokens"] == 1


def test_long_prefill_is_kept_alive_and_those_behind_it_can_leave(server):
    with closing(server.send(COMPLETIONS, LONG_PREFILL | {"stream": True})) as first:
        response = first.getresponse()
        assert response.readline() == b": keep-alive\n"
        for stream in (False, True):
            server.send(COMPLETIONS, {"prompt": "y2" * (CONTEXT // 3), "stream": stream}).close()
        wait_until(lambda: cancellations(server) == 2)
        response.close()
    wait_until(server.is_idle, patience=30)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_open_requests_with_a_reason(server, number):
    with (
        closing(server.send(COMPLETIONS, LONG_DECODE)) as whole,
        closing(server.send(COMPLETIONS, LONG_DECODE | {"stream": True})) as streamed,
        closing(server.send("/health")) as idle,
    ):
        idle.getresponse().read()
        response = streamed.getresponse()
        start = response.read(20_000)
        server.process.send_signal(number)
        last = json.loads(event_data(start + response.read())[-1])
        assert "stopping" in last["error"]["message"]
        assert whole.getresponse().status == 503
        assert server.process.wait(PATIENCE) == 0


def test_stalled_reader_holds_up_neither_others_nor_the_stop(server):
    heavy = LONG_DECODE | {"stream": True, "logprobs": 20, "n": 16}
    with closing(server.send(COMPLETIONS, heavy)):
        wait_until(lambda: not server.is_idle())
        wait_until(server.is_idle)
        assert server.post(CHAT, messages=HELLO, max_tokens=1)["usage"]["completion_tokens"] == 1
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_hundreds_of_connections(brisk, tiny_model):
    body = {"prompt": "Hello", "max_tokens": 4, "seed": 1}
    with serve(brisk, tiny_model) as server, ExitStack() as stack:
        alone = server.post(COMPLETIONS, **body)["choices"]
        crowd = [stack.enter_context(closing(server.send(COMPLETIONS, body))) for _ in range(300)]
        assert all(json.load(one.getresponse())["choices"] == alone for one in crowd)


def test_key_guards_all_but_health_and_stays_out_of_the_log(brisk, tiny_model):
    with serve(brisk, tiny_model, "--api-key", "sesame", "--verbose") as server:
        assert server.ask("/health")[0] == 200
        assert server.ask("/v1/models")[0] == server.ask("/nothing")[0] == 401
        request = {
            "model": "",
            "messages": [{"role": "user", "content": "private"}],
            "max_tokens": 2,
        }
        for wrong in ("sesam", "sesame2", "Sesame"):
            with pytest.raises(openai.AuthenticationError) as refusal:
                server.client(wrong).chat.completions.create(**request)
            assert refusal.value.code == "invalid_api_key"
        assert (
            server.client("sesame").chat.completions.create(**request).usage.completion_tokens > 0
        )
        wait_until(lambda: f"{CHAT} 200: " in server.log())
        assert "sesam" not in server.log()
        assert "private" not in server.log()


def test_oversized_body_is_refused(brisk, tiny_model):
    pieces = [b" " * (1 << 20)] * 33
    with serve(brisk, tiny_model) as server:
        for body, headers in [
            (b"".join(pieces), {}),
            (iter(pieces), {}),
            (b"", {"Content-Length": str(1 << 40)}),
        ]:
            status, reply = server.ask(CHAT, body, headers)
            assert status == 413
            assert "32 MiB" in reply["error"]["message"]


@pytest.mark.parametrize("host", ["localhost", "::1", "[::1]"])
def test_hosts(brisk, tiny_model, host):
    if ":" in host and not has_ipv6():
        pytest.skip("this machine has no IPv6 loopback")
    with serve(brisk, tiny_model, "--host", host) as server:
        assert server.host == host.strip("[]")
        assert server.ask("/health")[0] == 200


def test_port_in_use(brisk, tiny_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [brisk, "serve", tiny_model, "--port", port]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert f"port {port} on 127.0.0.1 is already in use" in line


def test_loading_is_reported_as_unavailable(brisk, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(PATIENCE)
        hub_url = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        environment = {"HF_ENDPOINT": hub_url, "HF_HOME": str(tmp_path)}
        command = [brisk, "serve", "some/model", "--port", str(port)]
        with subprocess.Popen(command, env=environment) as process, ExitStack() as stack:
            stack.callback(process.kill)
            stack.enter_context(silent_hub.accept()[0])
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", port)))
            connection.request("GET", "/health")
            response = connection.getresponse()
            assert response.status == 503
            assert json.load(response)["error"]["message"] == "Loading model"


def assert_company_changes_no_bit(brisk, model, *flags):
    story = "The old lighthouse keeper counted the ships that passed in the night. "
    requests = [
        {
            "messages": [{"role": "user", "content": f"{i % 5}. {story * (i % 7)}Say {i} things."}],
            "max_tokens": 6 + i,
            "temperature": i % 2,
            "seed": i,
            "ignore_eos": True,
            "logprobs": True,
            "top_logprobs": 5,
        }
        for i in range(16)
    ]

    def ask_all(server, at_once):
        with ThreadPoolExecutor(at_once) as pool:
            replies = list(pool.map(lambda body: server.post(CHAT, **body), requests))
        return [reply["choices"] for reply in replies], [reply["timings"] for reply in replies]

    with serve(brisk, model, "-t", 1, *flags) as server:
        alone, _ = ask_all(server, 1)
    assert [len(one[0]["logprobs"]["content"]) for one in alone] == list(range(6, 22))
    for threads in (2, 3):
        with serve(brisk, model, "-t", threads, *flags) as server:
            assert ask_all(server, 16)[0] == alone
            cached, timings = ask_all(server, 16)
            assert cached == alone
            assert all(timing["prompt_n"] == 1 for timing in timings)


def test_concurrent_logprobs_match_to_the_bit(brisk, tiny_model):
    assert_company_changes_no_bit(brisk, tiny_model)


def test_real_concurrent_logprobs_match_to_the_bit(brisk, real_model):
    assert_company_changes_no_bit(brisk, real_model, "--quant", "Q8_0")
