"""Between them, these requests have every field that the server reads."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dialects import CHAT_TOOL, WEATHER, chat_call, script, spoken_call
from serving import CHAT, COMPLETIONS, HELLO, NATIVE

Body = dict[str, Any]

IMAGE = "data:image/png;base64,iVBORw0KGgo="
LINK = "http://127.0.0.1/a.png"  # no host is allowed, so it is refused unfetched
CALL = spoken_call("weather", city="Paris", days=2)
SHARED: list[Body] = [
    {},
    {"stream": True, "stream_options": {"include_usage": True}, "n": 2, "model": "m"},
    {"temperature": 1, "top_k": 5, "top_p": 0.9, "min_p": 0.1, "seed": 3, "ignore_eos": True},
    {"repeat_penalty": 1.1, "repeat_last_n": 9, "presence_penalty": 1, "frequency_penalty": 1},
    {"stop": ["a", "é"], "logit_bias": {"5": 1, "ab": False}, "n_predict": 4, "n_cmpl": 2},
    {"logit_bias": [[5, 1], ["ab", -1]], "typical_p": 1, "lora": [], "top_n_sigma": -1},
    {"logit_bias": {"5": 1}, "logit_bias_type": "tokens", "use_beam_search": False},
    {"truncation": "auto", "n_keep": 4, "n_discard": 2, "n_truncate": 3, "n_cache_reuse": 2},
    {"cache_prompt": False, "cache_salt": "s", "speculative": {"n_max": 2}},
    {"json_schema": WEATHER, "max_completion_tokens": 40},
    {"response_format": {"type": "json_schema", "json_schema": {"schema": {}, "strict": True}}},
    {"response_format": {"type": "json_object"}},
]
SPOKEN: list[Body] = [
    script(text) | {"max_tokens": 200, "stream": stream}
    for text in (
        f"Hm.{CALL}{CALL}",
        CALL.replace("2", "[1e999, NaN,],"),
        "<think>a</think>b",
        spoken_call("s__edit", input="x"),
    )
    for stream in (False, True)
]


def chats() -> Iterator[Body]:
    calling = {"role": "assistant", "reasoning_content": "r", "name": "n"}
    history = [
        {"role": "system", "content": [{"type": "text", "text": "Be brief"}]},
        *HELLO,
        calling | {"tool_calls": [chat_call("a", '{"city": "Paris"}'), chat_call("b", "{")]},
        {"role": "tool", "tool_call_id": "a", "content": "rain"},
    ]
    tools = {"messages": HELLO, "tools": [CHAT_TOOL, {"type": "search"}]}
    yield from (tools | spoken for spoken in SPOKEN)
    yield tools | {"messages": history, "tool_choice": "required", "parallel_tool_calls": False}
    yield tools | {"tool_choice": {"function": {"name": "weather"}}, "max_tokens": 120}
    yield {"messages": HELLO, "logprobs": True, "top_logprobs": 2, "reasoning_effort": "low"}
    yield {"messages": HELLO, "chat_template_kwargs": {"mood": [1.5]}, "reasoning_format": "none"}
    turn = [{"role": role, "content": "word " * 30} for role in ("user", "assistant")]
    yield {"messages": [*turn * 4, *HELLO], "truncation": "auto"}
    for url in (IMAGE, LINK):
        yield {"messages": [{"role": "user", "content": [{"image_url": {"url": url}}]}]}


def responses() -> Iterator[Body]:
    custom = {"type": "custom", "name": "edit", "format": {"definition": "start: A"}}
    declared = [
        {"type": "function", "name": "weather", "parameters": WEATHER, "strict": False},
        {"type": "namespace", "name": "s", "tools": [custom]},
    ]
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "summary": [{"text": "r"}]},
        {"type": "function_call", "call_id": "a", "name": "weather", "arguments": {"days": 1}},
        {"type": "function_call_output", "call_id": "a", "output": "rain"},
        {"type": "custom_tool_call", "call_id": "b", "namespace": "s", "name": "e", "input": "x"},
    ]
    tools = {"input": "Hi", "tools": declared}
    yield from (tools | spoken for spoken in SPOKEN)
    yield tools | {"tool_choice": {"type": "function", "name": "weather"}, "max_output_tokens": 99}
    yield {"input": items, "instructions": "Be brief", "metadata": {"a": 1.5}, "include": ["x"]}
    yield {"input": [{"type": "item_reference"}]}
    yield {"input": "Hi", "text": {"format": {"type": "json_schema", "schema": WEATHER}}}
    yield {"input": "Hi", "reasoning": {"effort": "low"}, "background": False, "stream": True}
    yield {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": IMAGE}]}]}


def messages() -> Iterator[Body]:
    said = [
        {"type": "thinking", "thinking": "r"},
        {"type": "tool_use", "id": "a", "name": "weather", "input": {"days": 1}},
    ]
    shown = [
        {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": "no"},
        {"type": "document", "title": "t", "source": {"type": "text", "data": "d"}},
        {"type": "tool_reference", "tool_name": "weather"},
    ]
    history = [*HELLO, {"role": "assistant", "content": said}, {"role": "user", "content": shown}]
    tools = {"messages": HELLO, "tools": [{"name": "weather", "input_schema": WEATHER}]}
    yield from (tools | spoken for spoken in SPOKEN)
    yield tools | {"tool_choice": {"type": "tool", "name": "weather"}, "max_tokens": 120}
    yield {"messages": history, "system": [{"type": "text", "text": "s"}], "stop_sequences": ["a"]}
    yield {"messages": HELLO, "thinking": {"type": "enabled"}, "stream": True}
    form = {"type": "json_schema", "schema": WEATHER}
    yield {"messages": HELLO, "output_config": {"format": form, "effort": "low"}}
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    yield {"messages": [{"role": "user", "content": [image]}]}


def requests() -> Iterator[tuple[str, Body]]:
    for shared in SHARED:
        yield CHAT, {"messages": HELLO} | shared
        yield NATIVE, {"prompt": "Hi"} | shared
    for path, bodies in [(CHAT, chats), ("/v1/responses", responses), ("/v1/messages", messages)]:
        yield from ((path, body) for body in bodies())
    yield "/apply-template", next(chats())
    yield "/v1/messages/count_tokens", next(messages())
    for stream in (False, True):
        prompts = {"prompt": ["Hi", [7, "a"]], "stream": stream}
        yield COMPLETIONS, prompts | {"echo": True, "suffix": ""}
        yield COMPLETIONS, prompts | {"logprobs": 2}
        yield NATIVE, prompts | {"n_probs": 2, "return_tokens": True, "post_sampling_probs": False}
    yield NATIVE, {"prompt": "word " * 220, "truncation": "auto", "n_keep": 9, "n_discard": 5}
    extra = [{"filename": "a.c", "text": "\1"}]
    yield "/infill", {"input_prefix": "a", "input_suffix": "b", "prompt": "c", "input_extra": extra}
    flags = {"add_special": True, "parse_special": False, "with_pieces": True}
    yield "/tokenize", {"content": ["é</s>", 9]} | flags
    for path in ("/detokenize", "/extras/detokenize"):
        yield path, {"tokens": [1, 259, 200]}
    for path in ("/extras/tokenize", "/extras/tokenize/count"):
        yield path, {"input": "Hi"}
    yield "/v1/embeddings", {"input": ["Hi", [7]], "encoding_format": "base64", "dimensions": 3}
    yield "/embeddings", {"input": [7, 8], "normalize": False, "truncate_prompt_tokens": 9}
    yield "/embedding", {"content": "Hi", "embd_normalize": -1}
    ranking = {"top_n": 1, "return_documents": True, "truncate_prompt_tokens": -1}
    yield "/v1/rerank", {"query": "q", "documents": ["a", {"text": "b"}]} | ranking


def seeds(scratch: Path) -> Iterator[bytes]:
    for path, body in requests():
        yield f"{path}\n{json.dumps(body)}".encode()
    yield b"/tokenize\n" + '{"content": "\\ud83d\\ude00\\ud83d", "a": [NaN,],}'.encode("utf-16")
