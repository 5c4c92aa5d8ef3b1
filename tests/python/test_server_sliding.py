"""Conversations that outgrow the context, from the client's side."""

import random
import string
import uuid
from itertools import takewhile

import pytest
from serving import CHAT, COMPLETIONS, NATIVE, serve
from tiny_models import CHATML, make_tokens, write_gguf
from tiny_text import encode, token_of

CONTEXT = 512
SYSTEM = {"role": "system", "content": "You answer briefly, and never say the same thing twice."}
AUTO = {"truncation": "auto"}
# No two of these letters merge, so a reply made of them comes back as the same tokens.
LETTERS = {token_of(ord(letter)): 100 for letter in string.ascii_uppercase}


@pytest.fixture(scope="module")
def server(brisk, tiny_model):
    with serve(brisk, tiny_model, "-c", CONTEXT, "-t", 1) as running:
        yield running


@pytest.fixture(scope="module")
def shifting(brisk, tiny_model):
    with serve(brisk, tiny_model, "-c", 256, "-t", 1, "--context-shift") as running:
        yield running


@pytest.fixture
def fresh():
    """Request fields that start from an empty cache."""
    return {"cache_salt": uuid.uuid4().hex, "seed": 7, "ignore_eos": True}


def render(messages):
    turns = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)
    return encode(turns + "<|im_start|>assistant\n")


def common_start(a, b):
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))))


def chat_of(turns):
    messages = [SYSTEM]
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Question {turn} is on {turn**7}."})
        messages.append({"role": "assistant", "content": f"Answer {turn} is {turn**5}."})
    return messages[:-1]


# ---- Raw prompts ----


@pytest.mark.parametrize("hint", [{"n_truncate": 52}, {}], ids=["n_truncate", "no hint"])
def test_one_more_turn_computes_only_that_turn(shifting, fresh, hint):
    """The scenario of llama.cpp's PR 8359."""
    tokens = make_tokens(232 + 28)
    request = fresh | hint | {"n_keep": 82, "n_predict": 8, "return_tokens": True}
    first = shifting.post(NATIVE, prompt=tokens[:232], **request)
    assert (first["truncated"], first["tokens_cached"]) == (False, 239)

    prompt = tokens[:232] + first["tokens"] + tokens[232:]
    second = shifting.post(NATIVE, prompt=prompt, **request)
    assert (second["truncated"], second["shifted"]) == (True, False)
    usage = second["context_usage"]
    assert second["timings"]["prompt_n"] == 1 + 28  # a reply's last token is new as well
    assert usage["first_computed"] == 239
    assert usage["dropped_tokens"] == hint.get(
        "n_truncate", len(prompt) - second["tokens_evaluated"]
    )
    assert usage["moved_tokens"] == 239 - 82 - usage["dropped_tokens"]


def test_n_truncate_opts_in_and_drops_exactly_that(server, fresh):
    prompt = make_tokens(CONTEXT + 10)
    request = fresh | {"n_predict": 8, "n_probs": 1}
    cut = server.post(NATIVE, prompt=prompt, n_keep=82, n_truncate=52, **request)
    by_hand = server.post(NATIVE, prompt=prompt[:82] + prompt[134:], cache_prompt=False, **request)
    assert cut["completion_probabilities"] == by_hand["completion_probabilities"]
    assert (cut["truncated"], by_hand["truncated"]) == (True, False)


def test_n_cache_reuse_moves_long_enough_runs(server, fresh):
    tokens = make_tokens(200)
    server.post(NATIVE, prompt=tokens, n_predict=0, **fresh)
    for least, moved in [(150, 0), (64, 100)]:
        prompt = tokens[:40] + tokens[100 + (moved == 0) :] + [5, 6]
        result = server.post(NATIVE, prompt=prompt, n_cache_reuse=least, n_predict=1, **fresh)
        assert result["context_usage"]["moved_tokens"] == moved


def test_generation_runs_past_the_context(shifting, fresh):
    result = shifting.post(NATIVE, prompt="Hello", n_predict=300, n_discard=100, **fresh)
    assert (result["tokens_predicted"], result["shifted"], result["truncated"]) == (300, True, True)
    assert (result["context_usage"]["shifted_tokens"], result["tokens_cached"]) == (100, 204)
    hinted = shifting.post(NATIVE, prompt="Hello", n_predict=300, n_truncate=52, **fresh)
    assert (hinted["shifted"], hinted["truncated"]) == (True, False)


def test_generation_without_a_limit_still_ends(shifting, fresh):
    reply = shifting.post(COMPLETIONS, prompt="Hello", **fresh)
    assert reply["usage"]["completion_tokens"] == 4 * 256
    assert reply["choices"][0]["finish_reason"] == "length"
    stuck = shifting.post(NATIVE, prompt=[9] * 254, n_keep=-1, **fresh)
    assert (stuck["tokens_predicted"], stuck["truncated"], stuck["shifted"]) == (2, True, False)


# ---- Opting in ----


def test_overflow_is_an_error_unless_asked_otherwise(server, shifting):
    long = {"messages": chat_of(12), "max_tokens": 1}
    for target, change in [(server, {}), (shifting, {"truncation": "disabled"})]:
        status, reply = target.ask(CHAT, long | change)
        assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
        assert reply["error"]["n_prompt_tokens"] == len(render(long["messages"]))
    for target, change in [(server, AUTO), (shifting, {})]:
        assert target.post(CHAT, **long, **change)["context_usage"]["dropped_messages"] > 0


def test_what_cannot_be_dropped_still_overflows(shifting):
    one_turn = {"messages": [SYSTEM, {"role": "user", "content": "x" * 300}], "stream": True}
    status, reply = shifting.ask(CHAT, one_turn)
    assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
    status, reply = shifting.ask(NATIVE, {"prompt": [9] * 300, "n_keep": 280})
    assert (status, reply["error"]["type"]) == (400, "exceed_context_size_error")


def test_chat_loses_whole_oldest_turns(server, fresh):
    messages = chat_of(12)
    request = fresh | {"max_tokens": 4, "logprobs": True}
    slid = server.post(CHAT, messages=messages, **AUTO, **request)
    usage = slid["context_usage"]
    left = [SYSTEM, *messages[1 + usage["dropped_messages"] :]]
    assert left[1]["role"] == "user"
    assert usage["dropped_tokens"] == len(render(messages)) - len(render(left))
    by_hand = server.post(CHAT, messages=left, cache_prompt=False, **request)
    assert (slid["choices"], slid["usage"]) == (by_hand["choices"], by_hand["usage"])


@pytest.mark.parametrize("include_usage", [False, True])
def test_official_client_streams_the_counts(server, fresh, include_usage):
    *_, last = server.client().chat.completions.create(
        model="any",
        messages=chat_of(12),
        max_tokens=2,
        stream=True,
        stream_options={"include_usage": include_usage},
        extra_body=fresh | AUTO,
    )
    whole = server.post(CHAT, messages=chat_of(12), max_tokens=2, cache_prompt=False, **AUTO)
    assert last.context_usage == whole["context_usage"]


def test_tool_calls_stay_with_their_results(brisk, tmp_path):
    template = (
        "{{ tools | tojson }}{% set seen = namespace(calls=[]) %}{% for m in messages %}"
        "{% for call in m.tool_calls %}{% set seen.calls = seen.calls + [call.id] %}"
        "<tool_call>\n{{ call.function | tojson }}\n</tool_call>{% endfor %}"
        "{% if m.tool_call_id and m.tool_call_id not in seen.calls %}"
        "{{ raise_exception('a result without its call') }}{% endif %}{% endfor %}"
    ) + CHATML.replace("message.content", "message.content or ''")
    model = write_gguf(tmp_path / "m.gguf", metadata={"tokenizer.chat_template": template})
    request = {"tools": [{"type": "function", "function": {"name": "look"}}], "max_tokens": 1}
    messages = [SYSTEM]
    with serve(brisk, model, "-c", CONTEXT, "-t", 1, "--context-shift") as server:
        for step in range(24):
            if step in (0, 3, 5, 8):  # so the last turn alone outgrows the context
                messages.append({"role": "user", "content": f"Task {step}"})
            ids = [f"call{step}{letter}" for letter in "ab"]
            calls = [{"id": id_, "function": {"name": "look", "arguments": "{}"}} for id_ in ids]
            messages.append({"role": "assistant", "tool_calls": calls})
            messages += [
                {"role": "tool", "tool_call_id": i, "content": i * (step % 4)} for i in ids
            ]
            usage = server.post(CHAT, messages=messages, **request)["context_usage"]
        assert usage["dropped_messages"] > 40
        assert usage["reused_tokens"] - usage["moved_tokens"] > len(SYSTEM["content"])
        del messages[-3]
        status, reply = server.ask(CHAT, request | {"messages": messages})
        assert (status, "without its call" in reply["error"]["message"]) == (400, True)


# ---- What the cache may share ----


def test_salts_keep_tenants_apart(server):
    def reused(prompt, **salt):
        body = {"prompt": prompt, "max_tokens": 1, "n_keep": 10} | AUTO | salt
        return server.post(COMPLETIONS, **body)["context_usage"]["reused_tokens"]

    prompt = make_tokens(150, seed=11)
    assert reused(prompt, cache_salt="a") == 0
    assert reused(prompt, cache_salt="a") == 149
    assert reused(prompt, cache_salt="b") == reused(prompt) == 0
    shortened = prompt[:10] + prompt[50:]
    assert reused(shortened, cache_salt="c") == 0
    assert reused(shortened, cache_salt="a") == len(shortened) - 1


def test_moved_tokens_serve_only_those_who_opt_in(server, fresh):
    def ask(prompt, **body):
        return server.post(COMPLETIONS, prompt=prompt, max_tokens=4, logprobs=0, **fresh, **body)

    tokens = make_tokens(300, seed=12)
    shortened = tokens[:70] + tokens[130:]
    ask(tokens[:280])
    moved = ask(shortened, **AUTO)
    exact = ask(shortened)
    assert moved["context_usage"]["moved_tokens"] == 150
    assert (exact["context_usage"]["reused_tokens"], exact["context_usage"]["moved_tokens"]) == (
        70,
        0,
    )
    assert exact["choices"] == ask(shortened, cache_prompt=False)["choices"] != moved["choices"]


# ---- Long chats ----


class Chat:
    """A client that resends everything, or drops old turns itself to stay within the context."""

    def __init__(self, server, fields, trims, seed=0):
        self.server = server
        self.fields = fields | AUTO
        self.trims = trims
        self.random = random.Random(seed)
        self.messages = [SYSTEM]
        self.known = []  # the last prompt and reply, as the server had their tokens
        self.reply_limit = 24

    def take_turn(self):
        words = (
            "".join(self.random.choices("another", k=5)) for _ in range(self.random.randint(1, 8))
        )
        self.messages.append({"role": "user", "content": " ".join(words)})
        new_tokens = len(render(self.messages)) - common_start(render(self.messages), self.known)
        while self.trims and len(render(self.messages)) + self.reply_limit > CONTEXT:
            del self.messages[1:3]
        # Every third reply is raw noise, which comes back as other tokens.
        bias = LETTERS if self.random.randrange(3) else {}
        reply = self.server.post(
            CHAT,
            messages=self.messages,
            max_tokens=self.random.randint(1, self.reply_limit),
            logit_bias=bias,
            logprobs=True,
            **self.fields,
        )
        (choice,) = reply["choices"]
        usage = reply["context_usage"]
        assert usage["computed_tokens"] <= new_tokens + 8, usage
        assert not (self.trims and usage["dropped_tokens"])
        self.known = render(self.messages) + [t["id"] for t in choice["logprobs"]["content"]]
        self.messages.append({"role": "assistant", "content": choice["message"]["content"]})
        return usage


@pytest.mark.parametrize("trims", [False, True], ids=["resends all", "drops turns"])
def test_two_hundred_turns_compute_only_what_is_new(server, fresh, trims):
    chat = Chat(server, fresh, trims)
    turns = [chat.take_turn() for _ in range(200)]
    assert all(usage["moved_tokens"] > 0 for usage in turns[20:])


def test_interleaved_chats_share_a_system_prompt(server, fresh):
    chats = [Chat(server, fresh, trims, seed) for seed, trims in enumerate([False, True])]
    turns = [chat.take_turn() for _ in range(50) for chat in chats]
    assert turns[1]["reused_tokens"] >= len(encode(SYSTEM["content"]))
    assert all(usage["moved_tokens"] > 0 for usage in turns[40:])
