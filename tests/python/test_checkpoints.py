"""Reuse with windowed and recurrent layers: only what is new is computed, and no bit changes."""

import string
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import pytest
import tiny_vision_families
from family_gguf import write_gguf
from serving import CHAT, COMPLETIONS, serve
from tiny_families import FAMILIES
from tiny_models import make_tokens
from tiny_text import token_of
from vision_runs import picture, user

CONTEXT = 1024  # long enough for window pages
FLAGS = ("-c", CONTEXT, "-t", 1)
# Like Qwen3.5's, it ends a prompt with something that it leaves out of history.
THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\nLet me see:"
)
# It leaves a last message of the assistant's open.
CONTINUING = (
    "<|im_start|>user\n{{ messages[0].content }}<|im_end|>\n<|im_start|>assistant\n"
    "{% for m in messages[1:] %}{{ m.content }}{% endfor %}"
)
SYSTEM = {"role": "system", "content": "You answer briefly, and never say the same thing twice."}
# With few tokens to choose from, a reply repeats itself and drafts are accepted.
NARROW = {token_of(ord(letter)): 100 for letter in string.ascii_uppercase[:2]}
ASKED = {"seed": 3, "ignore_eos": True, "max_tokens": 4}


@pytest.fixture(scope="module", params=["qwen3.5", "gemma4", "gpt-oss", "phi3"])
def model(request, tmp_path_factory):
    """Recurrent layers, borrowed windows, sinks, and no layer without a window."""
    path = tmp_path_factory.mktemp("family") / f"{request.param}.gguf"
    return write_gguf(path, FAMILIES[request.param])


@pytest.fixture(scope="module")
def server(brisk, model):
    with serve(brisk, model, *FLAGS, "--chat-template", THINKING) as running:
        assert "cache: layers with a window" in running.log() or "cache: recurrent" in running.log()
        yield running


def fresh():
    return {"cache_salt": uuid.uuid4().hex}


def chat(server, messages, **fields):
    return server.post(CHAT, messages=messages, logprobs=True, top_logprobs=2, **ASKED | fields)


def complete(server, prompt, **fields):
    return server.post(COMPLETIONS, prompt=prompt, logprobs=2, **ASKED | fields)


def cold():
    return fresh() | {"speculative.n_max": 0}


def reused(reply):
    return reply["context_usage"]["reused_tokens"]


def question(turn):
    return {"role": "user", "content": f"Question {turn} is on {turn**7}, and on nothing else."}


def answer(turn):
    return {"role": "assistant", "content": f"Answer {turn} is {turn**5}."}


def common_start(server, *chats):
    prompts = [server.post("/apply-template", messages=each)["prompt"] for each in chats]
    ids = [server.post("/tokenize", content=each, add_special=True)["tokens"] for each in prompts]
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*ids, strict=False))))


def check_turns(server):
    salt, messages = fresh(), [SYSTEM, question(0)]
    chat(server, messages, **salt)
    for turn in 1, 2:
        before, messages = messages, [*messages, answer(turn), question(turn)]
        reply = chat(server, messages, **salt)
        assert reused(reply) >= common_start(server, before, messages) - 1
    assert reply["choices"] == chat(server, messages, **cold())["choices"]
    return salt, messages, reply


def test_a_turn_a_retry_an_edit_and_a_new_chat_compute_only_what_is_new(server):
    salt, messages, reply = check_turns(server)
    again = chat(server, messages, **salt)
    assert (again["context_usage"]["computed_tokens"], again["choices"]) == (1, reply["choices"])
    other = {"role": "user", "content": "Something else."}
    for changed in [*messages[:-1], other], [SYSTEM, other]:
        reply = chat(server, changed, **salt)
        assert reused(reply) >= common_start(server, messages, changed) - 1
        assert reply["choices"] == chat(server, changed, **cold())["choices"]


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "google-gemma-4-31B-it", "openai-gpt-oss-120b"])
def test_published_templates_resume_where_they_rewrite(brisk, outside_data, tmp_path, name):
    file = write_gguf(tmp_path / "model.gguf", FAMILIES["qwen3.5"])
    template = outside_data / "chat-templates" / f"{name}.jinja"
    with serve(brisk, file, *FLAGS, "--chat-template-file", template) as server:
        check_turns(server)


def test_a_round_of_tool_calls_resumes_where_its_reasoning_goes(brisk, outside_data, tmp_path):
    file = write_gguf(tmp_path / "model.gguf", FAMILIES["qwen3.5"])
    template = outside_data / "chat-templates" / "Qwen3.5-4B.jinja"
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    round_of_calls = [
        {"role": "assistant", "reasoning_content": "I must look.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Nothing is there."},
    ]
    asked = {"chat_template_kwargs": {"enable_thinking": False}}
    with serve(brisk, file, *FLAGS, "--chat-template-file", template) as server:
        first = chat(server, [question(0), *round_of_calls], **asked)
        second = chat(server, [question(0), *round_of_calls * 2], **asked)
    assert reused(second) >= first["usage"]["prompt_tokens"] - len("\n\n</think>\n\n")


def test_choices_drafts_and_followers_change_no_bit(server):
    salt, start = fresh(), make_tokens(200)
    prompts = [start + make_tokens(20, seed) for seed in (5, 6, 7)]
    asked = {"n": 2, "max_tokens": 70, "logit_bias": NARROW, "temperature": 0.2}
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda each: complete(server, each, **asked, **salt), prompts))
    assert sum(reply["timings"]["draft_n_accepted"] for reply in replies) > 0
    for prompt, reply in zip(prompts, replies, strict=True):
        assert reply["choices"] == complete(server, prompt, **asked, **cold())["choices"]


def test_a_restart_resumes_from_disk_and_mends_damage(brisk, model, server, tmp_path):
    def life(messages):
        flags = *FLAGS, "--chat-template", THINKING, "--cache-dir", tmp_path
        with serve(brisk, model, *flags) as restarted:
            reply = chat(restarted, messages)
        assert reply["choices"] == chat(server, messages, **cold())["choices"]
        return reused(reply)

    first = [SYSTEM, question(0), answer(1), question(1)]
    second = [*first, answer(2), question(2)]
    assert life(first) == 0
    assert life(second) == common_start(server, first, second) - 1
    resumed = life(second)
    assert resumed >= common_start(server, second, [*second, answer(3), question(3)]) - 1
    for path in (tmp_path / "brisk-kv").glob("*.kv"):
        if len(data := path.read_bytes()) > 4096:
            path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert life(second) == 0
    assert life(second) == resumed


def test_a_sliding_chat_seldom_computes_its_history(server, model):
    salt, messages, usages = fresh(), [SYSTEM], []
    for turn in range(22):
        messages.append(question(turn))
        usages.append(chat(server, messages, truncation="auto", **salt)["context_usage"])
        messages.append(answer(turn))
    sliding = [usage for usage in usages if usage["dropped_tokens"]]
    costly = [usage for usage in usages[1:] if usage["computed_tokens"] > 130]
    assert len(sliding) > 8
    if "qwen" in model.name:
        assert 0 < len(costly) <= len(sliding) / 3
        assert [usage for usage in usages if usage["recomputed_tokens"]] == costly
        assert not any(usage["moved_tokens"] for usage in usages)
    else:
        assert costly == []
        assert all(usage["moved_tokens"] for usage in sliding)


def test_a_reply_that_fills_the_context_goes_on(server, model):
    prompt = make_tokens(CONTEXT - 300)
    asked = {"truncation": "auto", "n_keep": 24, "max_tokens": 310, "logit_bias": NARROW}
    reply = server.post("/completion", prompt=prompt, **ASKED | asked | fresh())
    usage = reply["context_usage"]
    expected = (500, CONTEXT - 500) if "qwen" in model.name else (250, 0)
    assert (usage["shifted_tokens"], usage["recomputed_tokens"]) == expected


@pytest.mark.parametrize("name", ["qwen3-vl", "qwen3.5"])
def test_a_reply_that_slides_past_an_image_goes_on_as_a_new_prompt_would(brisk, tmp_path, name):
    file = tiny_vision_families.write_gguf(tmp_path, tiny_vision_families.MODELS[name])
    whole, left = [user(picture(1), "AND", picture(2))], [user("AND", picture(2))]
    with serve(brisk, file, "-c", 320, "-t", 1, "--chat-template", CONTINUING) as server:
        sizes = [chat(server, each, **fresh())["usage"]["prompt_tokens"] for each in (whole, left)]
        before = 320 - sizes[0] + 1  # the tokens that are drawn before it slides
        asked = {"temperature": 0, "logit_bias": NARROW, "n_discard": sizes[0] - sizes[1]}
        slid = chat(server, whole, truncation="auto", max_tokens=before + 4, **asked)
        begun = {"role": "assistant", "content": slid["choices"][0]["message"]["content"][:before]}
        rest = chat(server, [*left, begun], **asked, **fresh())
    assert slid["context_usage"]["recomputed_tokens"] > sizes[1]
    logprobs = [reply["choices"][0]["logprobs"]["content"][-4:] for reply in (slid, rest)]
    assert logprobs[0] == logprobs[1]


def test_a_draft_model_of_the_same_kind_changes_no_bit(brisk, model, server):
    asked = {"max_tokens": 40, "temperature": 0, "frequency_penalty": 2}
    with serve(brisk, model, *FLAGS, "--draft", model) as drafting:
        reply = complete(drafting, make_tokens(60), **asked)
    assert reply["choices"] == complete(server, make_tokens(60), **asked, **cold())["choices"]
    assert reply["timings"]["draft_n_accepted"] > 0
