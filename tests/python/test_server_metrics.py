"""/metrics, and the log's line for a request."""

import re
import shutil
import subprocess
import time
from contextlib import closing

import pytest
from serving import CHAT, COMPLETIONS, HELLO, NATIVE, serve, wait_until

pytestmark = pytest.mark.threaded

NAME = 'a "tiny"\\model\nof é'
GAUGES = ["vllm:num_requests_running", "vllm:num_requests_waiting", "vllm:kv_cache_usage_perc"]

STEP_PARTS = ["schedule", "draft", "batch", "sample", "detokenize", "event"]
LOOPING = {"prompt": [70] * 20, "n_predict": 100, "logit_bias": {"70": 100}}


@pytest.fixture
def server(brisk, tiny_model):
    with serve(brisk, tiny_model, "-c", 256, "-t", 1, "--alias", NAME) as running:
        yield running


def scrape(server):
    """Values by name and by the labels that tell a name's series apart."""
    values = {}
    for line in server.scrape().splitlines():
        if not line.startswith("#"):
            name, labels, value = re.fullmatch(r"([\w:]+)(\{.*\})? (\S+)", line).groups("")
            label = re.match(r'\{(?:le|outcome|code|part)="(.*)"', labels)
            values[(name, label[1]) if label else name] = float(value)
    return values


def test_counters_and_histograms_agree_with_the_replies(server):
    request = {"max_tokens": 10, "ignore_eos": True, "truncation": "auto"}
    start = time.monotonic()
    replies = [
        server.post(CHAT, messages=HELLO, **request),
        server.stream(CHAT, messages=HELLO, n=2, **request)[-1],
        server.post(NATIVE, prompt=list(range(3, 250)), **request),
        server.post(NATIVE, prompt=[3, *range(40, 260)], **request | {"max_tokens": 60}),
        server.post(NATIVE, prompt=[7] * 300, **request | {"max_tokens": 100}),
    ]
    elapsed = time.monotonic() - start
    server.ask(CHAT, {})
    values = scrape(server)

    for key, name in {
        "computed_tokens": "brisk_prompt_computed_tokens_total",
        "reused_tokens": "brisk_prompt_cached_tokens_total",
        "moved_tokens": "brisk_prompt_moved_tokens_total",
        "dropped_tokens": "brisk_prompt_dropped_tokens_total",
        "shifted_tokens": "brisk_shifted_tokens_total",
    }.items():
        assert values[name] == sum(reply["context_usage"][key] for reply in replies) > 0
    assert values["brisk_generated_tokens_total"] == 200
    assert values["brisk_requests_total", "completed"] == 5
    assert [values["brisk_http_responses_total", code] for code in ("200", "400")] == [5, 1]
    for kind, count in {"queue": 5, "first_token": 5, "next_token": 200 - 6, "request": 5}.items():
        name = f"brisk_{kind}_seconds"
        buckets = [value for key, value in values.items() if key[0] == f"{name}_bucket"]
        assert buckets == sorted(buckets)
        assert buckets[-1] == values[f"{name}_count"] == count
    assert (
        0 < values["brisk_first_token_seconds_sum"] < values["brisk_request_seconds_sum"] < elapsed
    )
    assert 0 < values["brisk_step_host_seconds_sum"] < elapsed
    assert values["brisk_step_host_seconds_count"] >= 150


def test_host_time_and_drafts_are_counted(server):
    def drafts(**fields):
        timings = server.stream(NATIVE, **LOOPING, **fields)[-1]["timings"]
        return timings["draft_n"], timings["draft_n_accepted"]

    assert drafts(**{"speculative.n_max": 0}) == drafts(speculative={"n_max": 0}) == (0, 0)
    drafted, accepted = drafts()
    assert 0 < accepted <= drafted
    wait_until(lambda: scrape(server)["brisk_accepted_tokens_total"] == accepted)
    wait_until(lambda: f", {accepted} of {drafted} drafted accepted" in server.log())
    values = scrape(server)
    assert values["brisk_drafted_tokens_total"] == drafted
    parts = [values["brisk_host_seconds_total", part] for part in [*STEP_PARTS, "format", "write"]]
    assert min(parts) > 0
    assert sum(parts[: len(STEP_PARTS)]) <= values["brisk_step_host_seconds_sum"] + 1e-5


def test_gauges_follow_the_load(server):
    def load():
        values = scrape(server)
        return [values[name] for name in GAUGES]

    assert load() == [0, 0, 0]
    assert GAUGES[0] + r'{model_name="a \"tiny\"\\model\nof é"} 0' in server.scrape()
    endless = {"prompt": "Hi", "max_tokens": 10**7, "ignore_eos": True, "truncation": "auto"}
    with closing(server.send(COMPLETIONS, endless | {"n": 70})):
        wait_until(lambda: all(load()))
        running, waiting, used = load()
        assert (running + waiting <= 70, running <= 64, used <= 1) == (True, True, True)
    wait_until(lambda: load() == [0, 0, 0])
    assert scrape(server)["brisk_requests_total", "cancelled"] == 1


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Prometheus")
def test_promtool_objects_only_to_borrowed_names(server):
    server.post(CHAT, messages=HELLO, max_tokens=3)
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=server.scrape(), capture_output=True, text=True
    )
    names = sorted([*GAUGES, "vllm:cache_config_info"])
    assert checked.stderr.splitlines() == [
        f"{n} metric names should not contain ':'" for n in names
    ]


def test_one_log_line_a_request(server):
    request = {"prompt": "my private words", "max_tokens": 5, "ignore_eos": True}
    server.post(COMPLETIONS, **request)
    length = server.stream(NATIVE, **request)[-1]["tokens_evaluated"]
    server.ask(NATIVE, request | {"logit_bias": {"private": 500}})
    wait_until(lambda: server.log().count("/completion") == 3)
    for path, cached in [(COMPLETIONS, 0), (NATIVE, length - 1)]:
        assert re.search(
            rf"{path} 200: {length} prompt tokens \({cached} cached, {length - cached} computed\), "
            r"first token in \d+ ms.*, 5 generated at [\d.]+ tokens/s, on (?i:cpu)\n",
            server.log(),
        )
    assert "private" not in server.log()


@pytest.mark.alone
def test_slowness_is_explained(brisk, real_model):
    with serve(brisk, real_model, "-c", 256, "--kernels", "scalar") as server:
        while scrape(server)["brisk_step_forward_seconds_sum"] < 2:
            server.post(NATIVE, prompt="Hi", n_predict=4, ignore_eos=True)
        wait_until(lambda: "of the prediction" in server.log())
        assert re.search(r"warning: speed is \d+% of the prediction.*scalar kernels", server.log())
