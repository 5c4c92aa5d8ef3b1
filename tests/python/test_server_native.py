"""llama-server's own routes. The keys and values expected here are those that it gives."""

import json
import subprocess
from contextlib import closing

import pytest
from serving import COMPLETIONS, HELLO, NATIVE, serve, wait_until
from tiny_models import CHATML, END_TOKEN, write_folder, write_gguf
from tiny_text import encode, token_of

pytestmark = pytest.mark.threaded

CONTEXT = 256
BOS = 0
FIXED = {"n_predict": 12, "seed": 7, "ignore_eos": True}
RESULT_KEYS = {
    *("index", "content", "tokens", "id_slot", "stop", "model", "prompt", "generation_settings"),
    *("has_new_line", "truncated", "stop_type", "stopping_word", "timings"),
    *("tokens_predicted", "tokens_evaluated", "tokens_cached"),
}


@pytest.fixture(scope="module")
def server(brisk, tmp_path_factory):
    metadata = {"tokenizer.ggml.add_bos_token": True, "tokenizer.ggml.bos_token_id": BOS}
    model = write_gguf(tmp_path_factory.mktemp("bos") / "bos.gguf", metadata=metadata)
    with serve(brisk, model, "-c", CONTEXT, "-t", 1) as running:
        yield running


def test_result_has_every_field(server):
    result = server.post(
        NATIVE, prompt="Hello", n_predict=2, n_keep=3, logit_bias=[["x", 100], [5, False]], stop="q"
    )
    assert result.keys() == RESULT_KEYS | {"shifted", "context_usage"}
    expected = {"content": "xx", "tokens": [], "stop": True, "prompt": "Hello", "model": "bos"}
    expected |= {"tokens_predicted": 2, "tokens_evaluated": 6, "tokens_cached": 7}
    expected |= {"stop_type": "limit", "stopping_word": "", "truncated": False, "shifted": False}
    assert result.items() >= expected.items()
    biases = [{"token": token_of(ord("x")), "bias": 100}, {"token": 5, "bias": None}]
    settings = {"n_predict": 2, "n_keep": 3, "stop": ["q"], "logit_bias": biases, "top_p": 0.95}
    assert result["generation_settings"].items() >= settings.items()
    assert result["timings"]["cache_n"] + result["timings"]["prompt_n"] == 6


def test_stop_types(server):
    def ending(bias, **body):
        result = server.post("/completions", prompt="Hi", n_predict=3, logit_bias=bias, **body)
        return [result[key] for key in ("content", "stop_type", "stopping_word", "has_new_line")]

    assert ending({"\n": 100}) == ["\n\n\n", "limit", "", True]
    assert ending({"x": 100}, stop=["y", "xx"]) == ["", "word", "xx", False]
    assert ending({END_TOKEN: 100}) == ["", "eos", "", False]


def test_text_bias_covers_each_of_its_tokens(server):
    result = server.post(NATIVE, prompt="Hi", logit_bias=[["xy", 100]], **FIXED | {"n_predict": 40})
    assert set(result["content"]) == {"x", "y"}


def test_every_prompt_form_gives_the_openai_routes_text(server):
    texts = [
        server.post(COMPLETIONS, prompt=prompt, **FIXED)["choices"][0]["text"]
        for prompt in ("Hello, you", "Bye")
    ]
    ids = [BOS, *encode("Hello, you")]
    for prompt in ("Hello, you", ["Hello, you"], ids, ["Hello", *encode(","), " you"]):
        assert server.post(NATIVE, prompt=prompt, **FIXED)["content"] == texts[0]
    assert server.post(NATIVE, prompt=[5, "Hello"], **FIXED)["tokens_evaluated"] == 6  # no BOS

    results = server.post(NATIVE, prompt=[ids, "Bye"], n_cmpl=2, **FIXED)
    assert [result["index"] for result in results] == [0, 1, 2, 3]
    assert [result["content"] for result in results[::2]] == texts
    assert [result["prompt"] for result in results[1::2]] == ["<|endoftext|>Hello, you", "Bye"]
    assert [result["tokens_evaluated"] for result in results[1::2]] == [len(ids), 4]


def test_stream_joins_to_the_whole_results(server):
    request = {"prompt": ["Hello", "Bye"], "n_probs": 2, "return_tokens": True} | FIXED
    events = server.stream(NATIVE, **request)
    for whole in server.post(NATIVE, **request):
        *pieces, last = [event for event in events if event["index"] == whole["index"]]
        assert not any(piece["stop"] for piece in pieces)
        assert "".join(piece["content"] for piece in pieces) == whole["content"]
        for key in ("tokens", "completion_probabilities"):
            assert [item for piece in pieces for item in piece.get(key, [])] == whole[key]
        assert last.keys() >= RESULT_KEYS
        assert (last["content"], last["stop"], last["tokens_predicted"]) == ("", True, 12)
        for token, entry in zip(whole["tokens"], whole["completion_probabilities"], strict=True):
            assert entry.keys() == {"id", "token", "bytes", "logprob", "top_logprobs"}
            assert (entry["id"], len(entry["top_logprobs"])) == (token, 2)


def test_cache_is_filled_and_can_be_passed_over(server):
    prompt = "Only to fill the cache"
    filled = server.post(NATIVE, prompt=prompt, n_predict=0)
    assert (filled["content"], filled["tokens_cached"]) == ("", filled["tokens_evaluated"])
    warm = server.post(NATIVE, prompt=prompt, **FIXED)
    cold = server.post(NATIVE, prompt=prompt, cache_prompt=False, **FIXED)
    assert (warm["timings"]["prompt_n"], cold["timings"]["cache_n"]) == (1, 0)
    assert warm["content"] == cold["content"]


def test_filling_the_context_is_reported(server):
    result = server.post(NATIVE, prompt=[9] * (CONTEXT - 6), ignore_eos=True)
    expected = {"tokens_predicted": 6, "tokens_cached": CONTEXT - 1, "stop_type": "limit"}
    assert result.items() >= (expected | {"truncated": True, "shifted": False}).items()


@pytest.mark.parametrize("stream", [False, True])
def test_overflow_has_llama_servers_shape(server, stream):
    status, reply = server.ask(NATIVE, {"prompt": [9] * CONTEXT, "stream": stream})
    assert "exceeds the available context size" in reply["error"].pop("message")
    counts = {"n_prompt_tokens": CONTEXT, "n_ctx": CONTEXT}
    assert (status, reply["error"]) == (
        400,
        {"code": 400, "type": "exceed_context_size_error"} | counts,
    )


def test_n_keep_does_not_count_bos(server):
    prompt = [BOS, *range(3, 263)]
    server.post(NATIVE, prompt=prompt[:200], n_predict=0, cache_salt="keep")
    result = server.post(
        NATIVE, prompt=prompt, n_keep=20, n_truncate=50, n_predict=1, cache_salt="keep"
    )
    usage = result["context_usage"]
    assert usage["reused_tokens"] - usage["moved_tokens"] == 21


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        (NATIVE, {}, "prompt"),
        (NATIVE, {"prompt": [[5], {}]}, "prompt[1]"),
        (NATIVE, {"prompt": ["a", 5, -1]}, "prompt[2]"),
        (NATIVE, {"prompt": "a", "n_probs": 21}, "n_probs"),
        (NATIVE, {"prompt": "a", "n_probs": 2, "post_sampling_probs": True}, "post_sampling_probs"),
        (NATIVE, {"prompt": "a", "grammar": "root ::= 'a'"}, "grammar"),
        ("/tokenize", {"text": "a"}, "content"),
        ("/tokenize", {"content": "a", "with_pieces": 1}, "with_pieces"),
        ("/detokenize", {"tokens": [1, 99999]}, "tokens[1]"),
        ("/detokenize", {"tokens": "a"}, "tokens"),
        ("/apply-template", {"messages": [{}]}, "messages[0].role"),
    ],
)
def test_bad_field_is_named(server, path, body, field):
    status, reply = server.ask(path, body)
    error = reply["error"]
    assert (status, error["code"], error["type"]) == (400, 400, "invalid_request_error")
    assert error["message"].startswith(f"{field}: ") or f"'{field}'" in error["message"]


def test_tokenize_and_back(server):
    text = "é the\0<|im_end|>"
    ids = server.post("/tokenize", content=text)["tokens"]
    assert ids == encode(text)
    assert server.post("/detokenize", tokens=ids) == {"content": text}
    assert server.post("/detokenize", tokens=ids[:1]) == {"content": "\ufffd"}
    assert server.post("/detokenize", tokens=[]) == {"content": ""}
    assert server.post("/tokenize", content="") == {"tokens": []}
    assert END_TOKEN not in server.post("/tokenize", content=text, parse_special=False)["tokens"]
    listed = server.post("/tokenize", content=text, with_pieces=True, add_special=True)["tokens"]
    pieces = ["<|endoftext|>", [195], [169], " the", "\0", "<|im_end|>"]
    assert listed == [{"id": i, "piece": p} for i, p in zip([BOS, *ids], pieces, strict=True)]


def test_apply_template(server):
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert server.post("/apply-template", messages=HELLO) == {"prompt": prompt}


def test_props(server):
    _, props = server.ask("/props")
    defaults = props["default_generation_settings"]
    assert defaults["n_ctx"] == CONTEXT
    assert defaults["params"].items() >= {"temperature": 0.8, "n_predict": -1, "seed": -1}.items()
    assert props["model_path"].endswith("bos.gguf")
    assert (props["bos_token"], props["eos_token"]) == ("<|endoftext|>", "<|im_end|>")
    assert (props["chat_template"], props["modalities"]["vision"]) == (CHATML, False)
    assert props["total_slots"] == len(server.ask("/slots")[1])


def test_slots_show_work_but_no_text(server):
    def busy():
        return [slot for slot in server.ask("/slots")[1] if slot["is_processing"]]

    total = len(server.ask("/slots?fail_on_no_slot=1")[1])
    endless = {"n_predict": 10**7, "truncation": "auto", "ignore_eos": True, "n": total}
    private = dict.fromkeys(["prompt", "stop", "cache_salt"], "private")
    with closing(server.send(NATIVE, endless | private | {"temperature": 0.5})):
        wait_until(lambda: sum(slot["next_token"][0]["n_decoded"] > 0 for slot in busy()) == total)
        slots = busy()
        assert "private" not in json.dumps(slots)
        assert {(slot["n_ctx"], slot["params"]["temperature"]) for slot in slots} == {
            (CONTEXT, 0.5)
        }
        status, reply = server.ask("/slots?fail_on_no_slot=1")
        assert (status, reply["error"]["type"]) == (503, "unavailable_error")
    wait_until(lambda: not busy())


def test_routes_need_the_key(brisk, tiny_model):
    with serve(brisk, tiny_model, "--api-key", "sesame") as server:
        for path, body in [(NATIVE, {}), ("/tokenize", {}), ("/props", None), ("/slots", None)]:
            status, reply = server.ask(path, body)
            assert (status, reply["error"]["type"]) == (401, "authentication_error")
        assert server.ask("/metrics")[0] == 401


def test_tokens_that_the_publisher_suppresses_never_come(brisk, server, tmp_path):
    request = {"prompt": "Go on", "n_predict": 20, "temperature": 0, "return_tokens": True}
    usual = server.post("/completion", **request)["tokens"]
    folder, file = write_folder(tmp_path / "model"), tmp_path / "model.gguf"
    (folder / "generation_config.json").write_text(json.dumps({"suppress_tokens": usual}))
    subprocess.run([brisk, "quantize", folder, "F16", file], check=True, capture_output=True)
    with serve(brisk, file) as suppressing:
        others = suppressing.post("/completion", **request)["tokens"]
    assert usual
    assert others
    assert not set(others) & set(usual)
