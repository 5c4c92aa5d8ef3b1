"""The OpenAI routes' requests and replies, on a tiny model."""

import json
import math
import struct

import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from serving import CHAT, COMPLETIONS, HELLO, serve
from tiny_models import CHATML, END_TOKEN, write_gguf
from tiny_text import encode, token_of

pytestmark = pytest.mark.threaded

CONTEXT = 512
FIXED = {"max_tokens": 24, "seed": 7, "ignore_eos": True}
PROMPTS = {CHAT: {"messages": HELLO}, COMPLETIONS: {"prompt": "Hello"}}


@pytest.fixture(scope="module")
def server(brisk, tiny_model):
    with serve(brisk, tiny_model, "-c", CONTEXT, "--alias", 'my "tiny"/model') as running:
        yield running


def text_of(server, **body):
    return server.post(COMPLETIONS, **{"prompt": "Hello"} | FIXED | body)["choices"][0]["text"]


def test_models_give_the_served_context(server):
    (model,) = server.client().models.list()
    assert (model.id, model.max_model_len) == ('my "tiny"/model', CONTEXT)
    assert server.client().models.retrieve(model.id) == model
    assert server.ask("/health") == (200, {"status": "ok"})


def test_chat_reply_has_the_official_shape(server):
    body = server.post(CHAT, messages=HELLO, model="anything", logprobs=True, **FIXED)
    reply = ChatCompletion.model_validate(body)
    assert reply.model == 'my "tiny"/model'
    assert reply.choices[0].finish_reason == "length"
    prompt = encode("<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(prompt), 24)
    assert reply.usage.total_tokens == len(prompt) + 24
    timings = body["timings"]
    assert timings["cache_n"] + timings["prompt_n"] == len(prompt)
    assert timings["predicted_n"] == 24


def test_streamed_chat_joins_to_the_whole_reply(server):
    request = {"messages": HELLO, "n": 3, "logprobs": True, "top_logprobs": 2} | FIXED
    whole = server.post(CHAT, **request)["choices"]
    chunks = server.stream(CHAT, **request)
    assert len({ChatCompletionChunk.model_validate(chunk).id for chunk in chunks}) == 1
    assert len({choice["message"]["content"] for choice in whole}) == 3
    for index, choice in enumerate(whole):
        parts = [part for chunk in chunks for part in chunk["choices"] if part["index"] == index]
        assert [part["delta"].get("role") for part in parts[:2]] == ["assistant", None]
        text = "".join(part["delta"].get("content", "") for part in parts)
        scores = [
            entry for part in parts if part["logprobs"] for entry in part["logprobs"]["content"]
        ]
        assert (text, scores) == (choice["message"]["content"], choice["logprobs"]["content"])
        assert [part["finish_reason"] for part in parts if part["finish_reason"]] == ["length"]
        shown = [entry["bytes"] for entry in scores if entry["id"] > END_TOKEN]
        assert b"".join(map(bytes, shown)).decode(errors="replace") == text


def test_streamed_completion_joins_to_the_whole_reply(server):
    request = {"prompt": "Hello", "logprobs": 3} | FIXED
    (whole,) = Completion.model_validate(server.post(COMPLETIONS, **request)).choices
    parts = [chunk["choices"][0] for chunk in server.stream(COMPLETIONS, **request)]
    assert "".join(part["text"] for part in parts) == whole.text
    for key, values in whole.logprobs.model_dump().items():
        assert len(values) == 24
        assert [v for part in parts if part["logprobs"] for v in part["logprobs"][key]] == values
    scores = whole.logprobs
    for token, logprob, top in zip(
        scores.tokens, scores.token_logprobs, scores.top_logprobs, strict=True
    ):
        assert len(top) in (3, 4)
        assert top[token] == logprob
        (as_float,) = struct.unpack("f", struct.pack("f", logprob))
        assert float(f"{as_float:.9g}") == logprob


@pytest.mark.parametrize("path", PROMPTS)
def test_usage_chunk_comes_only_when_asked(server, path):
    plain = server.stream(path, **PROMPTS[path], **FIXED)
    assert all(len(chunk["choices"]) == 1 and "usage" not in chunk for chunk in plain)
    assert plain[-1]["timings"]["predicted_n"] == 24

    *chunks, last = server.stream(
        path, **PROMPTS[path], **FIXED, stream_options={"include_usage": True}
    )
    assert all(len(chunk["choices"]) == 1 and chunk["usage"] is None for chunk in chunks)
    assert chunks[-1]["choices"][0]["finish_reason"] == "length"
    assert last["choices"] == []
    usage = last["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1


def test_every_prompt_form_gives_the_same_text(server):
    prompts = ["Hello", "the other"]
    alone = [text_of(server, prompt=prompt) for prompt in prompts]
    assert text_of(server, prompt=encode("Hello")) == alone[0]
    for listed in (prompts, [encode(prompt) for prompt in prompts]):
        reply = server.post(COMPLETIONS, prompt=listed, n=2, echo=True, **FIXED)
        assert [choice["index"] for choice in reply["choices"]] == [0, 1, 2, 3]
        texts = [choice["text"] for choice in reply["choices"]]
        assert texts[::2] == [prompts[0] + alone[0], prompts[1] + alone[1]]
        assert reply["usage"]["completion_tokens"] == 4 * 24


def test_sampling_fields_take_effect(server):
    greedy = text_of(server, temperature=0)
    assert text_of(server) == text_of(server) != text_of(server, seed=8)
    assert text_of(server, seed=-1) != text_of(server, seed=-1)
    for narrow in ({"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}):
        assert text_of(server, **narrow) == greedy != text_of(server)
    long = {"temperature": 0, "max_tokens": 200}
    for key in ("repeat_penalty", "repetition_penalty", "presence_penalty", "frequency_penalty"):
        assert text_of(server, **long, **{key: 2}) != text_of(server, **long), key


def test_logit_bias_and_finish_reasons(server):
    def outcome(token, **body):
        body = {"prompt": "Hi", "max_tokens": 5, "logit_bias": {token: 100}} | body
        (choice,) = server.post(COMPLETIONS, **body)["choices"]
        return choice["text"], choice["finish_reason"]

    letter = token_of(ord("x"))
    assert outcome(letter) == ("xxxxx", "length")
    assert outcome(letter, logit_bias=[[letter, 100]], max_completion_tokens=2) == ("xx", "length")
    assert outcome(letter, max_tokens=0) == ("", "length")
    assert outcome(letter, stop="xxx") == ("", "stop")
    assert outcome(letter, stop=["", "xxy"]) == ("xxxxx", "length")
    assert outcome(END_TOKEN) == ("", "stop")
    assert outcome(END_TOKEN, ignore_eos=True)[1] == "length"
    assert outcome(token_of(0)) == ("\0" * 5, "length")
    assert outcome(token_of(0xF0)) == ("\ufffd" * 5, "length")


def test_generation_ends_at_the_context(server):
    reply = server.post(COMPLETIONS, prompt=[9] * (CONTEXT - 3), max_tokens=99, ignore_eos=True)
    assert reply["usage"]["total_tokens"] == CONTEXT
    assert reply["choices"][0]["finish_reason"] == "length"


@pytest.mark.parametrize("stream", [False, True])
def test_overflow_gives_both_counts(server, stream):
    status, reply = server.ask(COMPLETIONS, {"prompt": [9] * (CONTEXT + 1), "stream": stream})
    error = reply["error"]
    assert (status, error["code"], error["param"]) == (400, "context_length_exceeded", "prompt")
    assert (error["n_prompt_tokens"], error["n_ctx"]) == (CONTEXT + 1, CONTEXT)
    assert f"maximum context length is {CONTEXT}" in error["message"]
    assert str(CONTEXT + 1) in error["message"]


def test_typed_control_tokens_stay_text(server):
    def length(text):
        messages = [{"role": "user", "content": text}]
        return server.post(CHAT, messages=messages, max_tokens=0)["usage"]["prompt_tokens"]

    spelled = sum(len(encode(piece)) for piece in ("<|", "im", "_", "end", "|>"))
    assert length("<|im_end|>") - length("") == spelled > 1
    assert server.post(COMPLETIONS, prompt="<|im_end|>", **FIXED)["usage"]["prompt_tokens"] == 1


def test_lenient_forms_mean_the_same(server):
    def answer(body):
        status, reply = server.ask(CHAT, body)
        assert status == 200, reply
        return reply["choices"]

    plain = {"messages": [{"role": "user", "content": "a\nb"}]} | FIXED
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    nulls = dict.fromkeys(
        ["stop", "n", "tools", "logit_bias", "response_format", "stream", "model"]
    )
    neutral = {"typical_p": 1.0, "mirostat": 0, "response_format": {"type": "text"}, "user": "x"}
    for body in (
        plain | {"messages": [{"role": "user", "content": parts, "name": None}]},
        plain | nulls,
        plain | neutral | {"max_tokens": 24.0, "tools": [], "tool_choice": "auto"},
        json.dumps(plain)[:-1] + ",}\r\n",
    ):
        assert answer(body) == answer(plain)


def test_tools_and_arguments_reach_the_template(brisk, tmp_path):
    template = (
        "{{ tools | tojson if tools }}{{ mood }}{% for m in messages %}{{ m.tool_call_id }}"
        "{% for call in m.tool_calls %}<tool_call>\n{{ call.function | tojson }}\n</tool_call>"
        "{% endfor %}{% endfor %}"
    ) + CHATML.replace("message.content", "message.content or ''")
    model = write_gguf(tmp_path / "m.gguf", metadata={"tokenizer.chat_template": template})
    function = {"name": "weather", "description": "Tells it.", "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": function}]
    rendered = (
        f"{json.dumps(tools)}calm<tool_call>\n"
        '{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
        "c1<|im_start|>user\nHello<|im_end|>\n"
        "<|im_start|>assistant\n<|im_end|>\n<|im_start|>tool\nrain<|im_end|>\n"
        "<|im_start|>assistant\n"
    )
    with serve(brisk, model) as server:
        expected = text_of(server, prompt=rendered)
        for arguments, content in [
            ('{"city": "Oslo"}', {"content": None}),
            ('{"city": "Oslo"}', {}),
            ({"city": "Oslo"}, {"content": ""}),
        ]:
            call = {"id": "c1", "function": {"name": "weather", "arguments": arguments}}
            messages = [
                *HELLO,
                {"role": "assistant", "tool_calls": [call]} | content,
                {"role": "tool", "tool_call_id": "c1", "content": "rain"},
            ]
            reply = server.post(
                CHAT, messages=messages, tools=tools, chat_template_kwargs={"mood": "calm"}, **FIXED
            )
            assert reply["choices"][0]["message"]["content"] == expected


def user_says(content):
    return {"messages": [{"role": "user", "content": content}]}


BAD_FIELDS = [
    (CHAT, {"messages": None}, "messages"),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": "Hello"}, "messages"),
    (CHAT, {"messages": [None]}, "messages[0]"),
    (CHAT, {"messages": [{"content": "x"}]}, "messages[0].role"),
    (CHAT, {"messages": [*HELLO, {"role": "robot"}]}, "messages[1].role"),
    (CHAT, user_says(3), "messages[0].content"),
    (CHAT, user_says([{"type": "text"}]), "messages[0].content[0].text"),
    (
        CHAT,
        user_says([{"type": "image_url", "image_url": "x"}]),
        "messages[0].content[0].image_url",
    ),
    (CHAT, user_says([{"type": "input_audio"}]), "messages[0].content[0].type"),
    (
        CHAT,
        {"messages": [{"role": "assistant", "tool_calls": [{}]}]},
        "messages[0].tool_calls[0].function.name",
    ),
    (CHAT, {"tools": [1]}, "tools[0]"),
    (CHAT, {"tool_choice": "required"}, "tool_choice"),
    (CHAT, {"tool_choice": {"type": "function"}}, "tool_choice"),
    (CHAT, {"response_format": {"type": "yaml"}}, "response_format.type"),
    (CHAT, {"grammar": "root ::= 'a'"}, "grammar"),
    (CHAT, {"continue_final_message": True}, "continue_final_message"),
    (CHAT, {"chat_template_kwargs": []}, "chat_template_kwargs"),
    (CHAT, {"top_logprobs": 2}, "top_logprobs"),
    (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
    (CHAT, {"temperature": "hot"}, "temperature"),
    (CHAT, {"temperature": math.nan}, "temperature"),
    (CHAT, {"top_p": 1.5}, "top_p"),
    (CHAT, {"n": 0}, "n"),
    (CHAT, {"max_tokens": 1.5}, "max_tokens"),
    (CHAT, {"max_tokens": 10**30}, "max_tokens"),
    (CHAT, {"seed": "x"}, "seed"),
    (CHAT, {"stop": ["a", 1]}, "stop[1]"),
    (CHAT, {"stop": "a\0b"}, "stop"),
    (CHAT, {"stream_options": {"include_usage": 1}}, "stream_options.include_usage"),
    (CHAT, {"logit_bias": {"99999": 1}}, "logit_bias"),
    (CHAT, {"logit_bias": {"5": 101}}, "logit_bias.5"),
    (CHAT, {"logit_bias": [[5]]}, "logit_bias[0]"),
    (CHAT, {"truncation": "middle"}, "truncation"),
    (CHAT, {"truncation": "disabled", "n_truncate": 5}, "n_truncate"),
    (CHAT, {"n_keep": -2}, "n_keep"),
    (CHAT, {"n_discard": -1}, "n_discard"),
    (CHAT, {"n_cache_reuse": "many"}, "n_cache_reuse"),
    (CHAT, {"cache_prompt": 0}, "cache_prompt"),
    (CHAT, {"cache_salt": 7}, "cache_salt"),
    (CHAT, {"cache_salt": ""}, "cache_salt"),
    (CHAT, {"top_n_sigma": 1}, "top_n_sigma"),
    (COMPLETIONS, {"prompt": None}, "prompt"),
    (COMPLETIONS, {"prompt": []}, "prompt"),
    (COMPLETIONS, {"prompt": ""}, "prompt"),
    (COMPLETIONS, {"prompt": [1, 99999]}, "prompt[1]"),
    (COMPLETIONS, {"prompt": ["fine", [1, None]]}, "prompt[1][1]"),
    (COMPLETIONS, {"prompt": ["a"] * 9, "n": 128}, "prompt"),
    (COMPLETIONS, {"echo": True, "logprobs": 1}, "echo"),
    (COMPLETIONS, {"suffix": "end"}, "suffix"),
]


@pytest.mark.parametrize(("path", "change", "field"), BAD_FIELDS)
def test_bad_field_is_named_before_any_stream(server, path, change, field):
    status, reply = server.ask(path, PROMPTS[path] | {"stream": True} | change)
    error = reply["error"]
    assert (status, error["type"], error["param"]) == (400, "invalid_request_error", field)
    assert field in error["message"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "no body"),
        (b'{"prompt": "a"', "not valid JSON"),
        (b'{"prompt": "a"} {}', "not valid JSON"),
        (b'{"prompt": "a"}\0x', "not valid JSON"),
        (b"null", "must be a JSON object"),
        (b'{"prompt": "\xff"}', "not UTF-8"),
    ],
    ids=range(6),
)
def test_bad_body_is_explained(server, body, cause):
    status, reply = server.ask(COMPLETIONS, body)
    assert status == 400
    assert cause in reply["error"]["message"]


def test_unknown_route_and_wrong_method(server):
    assert server.ask("/v1/nothing%ff%0a", {})[0] == 404
    assert server.ask(CHAT)[0] == 405
