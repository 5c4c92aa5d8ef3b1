"""Two replicas behind sglang-router, all on loopback."""

import json
import re
import socket
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import openai
import pytest
from serving import HELLO, PATIENCE, launch, wait_until

pytestmark = [
    pytest.mark.usefixtures("unsanitized"),
    pytest.mark.skipif(
        sys.version_info < (3, 11), reason="the router's packages are pinned for Python 3.11 and up"
    ),
]


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


@contextmanager
def route(replicas):
    """Gives a client of the router."""
    port, metrics_port = free_ports()
    command = [
        *(sys.executable, "-m", "sglang_router.launch_router", "--policy", "cache_aware"),
        *("--worker-urls", *(replica.url for replica in replicas)),
        *("--host", "127.0.0.1", "--port", str(port)),
        *("--prometheus-host", "127.0.0.1", "--prometheus-port", str(metrics_port)),
        # By default, a request uses up its retries on a dead replica before the router leaves it.
        *("--cb-failure-threshold", "2"),
    ]
    url = f"http://127.0.0.1:{port}/v1"
    # No variable reaches the router, since one could send it to a proxy.
    with (
        subprocess.Popen(command, env={}, stdin=subprocess.DEVNULL) as router,
        openai.OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=PATIENCE) as client,
    ):

        def has_every_replica():
            assert router.poll() is None
            with (
                suppress(ConnectionRefusedError),
                closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection,
            ):
                connection.request("GET", "/readiness")
                return json.load(connection.getresponse()).get("healthy_workers") == len(replicas)

        try:
            wait_until(has_every_replica)
            yield client
        finally:
            router.kill()


class Chat:
    def __init__(self, client, topic):
        self.client = client
        self.messages = [{"role": "user", "content": f"{topic} " * 20}]
        self.prompt_tokens = 0

    def take_turn(self):
        """Returns whether all of the last turn's prompt was found in the cache."""
        reply = self.client.chat.completions.create(
            model="tiny", messages=self.messages, max_tokens=4
        )
        self.messages += [
            {"role": "assistant", "content": reply.choices[0].message.content},
            {"role": "user", "content": "Go on."},
        ]
        known, self.prompt_tokens = self.prompt_tokens, reply.usage.prompt_tokens
        return reply.usage.prompt_tokens_details.cached_tokens >= known


def requests(replica, outcome):
    metrics = replica.scrape()
    return int(re.search(rf'brisk_requests_total{{outcome="{outcome}"}} (\d+)', metrics)[1])


@contextmanager
def endless_stream(client, replicas):
    """Its chunks can arrive only if the router passes them on as they come."""
    with client.chat.completions.create(
        model="tiny",
        messages=HELLO,
        stream=True,
        max_tokens=10**9,
        extra_body={"ignore_eos": True, "truncation": "auto"},
    ) as stream:
        assert any(chunk.choices[0].delta.content for chunk in stream)
        yield
    wait_until(lambda: any(requests(replica, "cancelled") for replica in replicas))


def test_chats_keep_their_caches_and_outlive_a_replica(brisk, tiny_model):
    command = [brisk, "serve", tiny_model, "--port", 0, "-t", 1]
    with launch(command) as first, launch(command) as second:
        replicas = [first, second]
        with route(replicas) as client:
            # An odd number, or dealing requests out in turn would keep each on one replica.
            chats = [Chat(client, topic) for topic in ("apples", "rivers", "music")]

            # New chats go where the load is least, so the stream drives two away from its replica.
            with endless_stream(client, replicas):
                chats[0].take_turn()
                chats[1].take_turn()
            chats[2].take_turn()

            for _ in range(4):
                assert [chat.take_turn() for chat in chats] == [True] * 3
            wait_until(lambda: sum(requests(replica, "completed") for replica in replicas) == 15)
            replicas.sort(key=lambda replica: requests(replica, "completed"))
            assert [requests(replica, "completed") for replica in replicas] == [5, 10]

            replicas[1].process.kill()
            replicas[1].process.wait()
            assert [chat.take_turn() for chat in chats] == [False, False, True]
            assert [chat.take_turn() for chat in chats] == [True] * 3
