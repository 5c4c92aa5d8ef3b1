"""The newer families' formats through a server, with their markers as control tokens.

The models are scripted: each token of a reply is in the vocabulary once for every place where it
stands, and leads to the next. A bias picks the first.
"""

import json
import subprocess

import anthropic
import gguf
import numpy as np
import openai
import pytest
from dialects import CHAT_TOOL, WEATHER
from jsonschema import validate
from reply_cases import find_template
from serving import CHAT, HELLO, serve
from tiny_models import TOKENS, byte_spellings, make_config, make_weights, write_gguf

pytestmark = pytest.mark.threaded

ARGUMENTS = {"city": "Zürich", "days": 3}
JSON = json.dumps(ARGUMENTS, ensure_ascii=False)
ANALYSIS = "<|channel|>¦analysis¦<|message|>¦Hm.¦<|end|>¦<|start|>¦assistant¦"
THOUGHT = "<|channel>¦thought\n¦Hm.¦\n\n¦<channel|>¦"
# A template, control tokens that the scripts lack, and the scripts of a call and of an answer.
FAMILIES = {
    "harmony": (
        "harmony",
        [],
        f"{ANALYSIS}<|channel|>¦commentary¦ to=functions.¦weather ¦<|constrain|>¦json¦<|message|>¦"
        f"{JSON}¦<|call|>",
        f"{ANALYSIS}<|channel|>¦final¦<|message|>¦{JSON}¦<|return|>",
    ),
    "gemma-4": (
        "gemma-4",
        ["<|turn>", "<tool_response|>"],
        f'{THOUGHT}<|tool_call>¦call:¦weather¦{{city:¦<|"|>¦Zürich¦<|"|>¦,days:3}}¦<tool_call|>¦'
        "<|tool_response>",
        f"{THOUGHT}{JSON}¦<turn|>",
    ),
    "qwen3.5": (
        "Qwen3.5-4B",
        ["<think>"],
        "Hm.\n¦</think>¦\n\n¦<tool_call>¦\n<function=weather>\n<parameter=city>\n¦Zürich¦"
        "\n</parameter>\n<parameter=days>\n3\n</parameter>\n</function>\n¦</tool_call>¦<|im_end|>",
        f"Hm.\n¦</think>¦\n\n¦{JSON}¦<|im_end|>",
    ),
}
GENERIC_CALL = f'<tool_call>¦\n{{"name": "weather", "arguments": {JSON}}}\n</tool_call>'
# Mixtral's template has these rules: no system role, and strict turns.
STRICT_TURNS = (
    "{% for m in messages %}{{ raise_exception('') if m.role != loop.cycle('user', 'assistant') }}"
    "{{ ' [INST] ' + m.content + ' [/INST]' if m.role == 'user' else m.content + '</s>' }}"
    "{% endfor %}"
)
PLAIN_FAMILIES = {
    "phi-3": ("microsoft-Phi-3.5-mini-instruct", ["<|user|>", "<|assistant|>"], "<|end|>"),
    "gemma-3": ("google-gemma-2-2b-it", ["<start_of_turn>"], "<end_of_turn>"),
    "mixtral": (None, [], "</s>"),
}


def write_scripted(path, template, markers, scripts, unbiased=False):
    """Gives each script's first token. With `unbiased`, the first script follows any other text."""
    added, starts, follows = list(markers), [], {}
    for script in scripts:
        starts.append(len(TOKENS) + len(added))
        for place, piece in enumerate(script.split("¦")):
            token = len(TOKENS) + len(added)
            follows |= {token - 1: token} if place else {}
            added.append("".join(byte_spellings()[byte] for byte in piece.encode()))
    config = make_config(
        "llama", num_hidden_layers=1, vocab_size=len(TOKENS) + len(added), added_tokens=added
    ) | {"max_position_embeddings": 8192}
    weights = {name: values * 0 + ("norm" in name) for name, values in make_weights(config).items()}
    embedding, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
    embedding[:, 0] = 1
    head[starts[0], 0] = 20 * unbiased
    for column, (token, following) in enumerate(follows.items(), 1):
        embedding[token] = np.arange(embedding.shape[1]) == column
        head[following, column] = 20
    write_gguf(path, config, weights, {"tokenizer.chat_template": template})
    return starts


class Scripted:
    def __init__(self, server, starts):
        self.server = server
        self.calling, self.answering = ({"logit_bias": {str(start): 50}} for start in starts)

    def chat(self, streamed=False, messages=HELLO, **fields):
        fields = {"model": "tiny", "messages": messages, "max_tokens": 200} | fields
        create = self.server.client().chat.completions.create
        if not streamed:
            return create(**fields)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in create(**fields, stream=True, stream_options={"include_usage": True}):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot


def start(brisk, folder, template, markers, *scripts):
    starts = write_scripted(folder / "scripted.gguf", template, markers, scripts)
    with serve(brisk, folder / "scripted.gguf") as server:
        yield Scripted(server, starts)


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, brisk, tmp_path_factory):
    name, *vocabulary = FAMILIES[request.param]
    folder = tmp_path_factory.mktemp("scripted")
    yield from start(brisk, folder, find_template(request, name), *vocabulary)


@pytest.fixture(params=PLAIN_FAMILIES)
def plain_model(request, brisk, tmp_path):
    name, markers, end = PLAIN_FAMILIES[request.param]
    template = find_template(request, name) if name else STRICT_TURNS
    yield from start(brisk, tmp_path, template, markers, f"{GENERIC_CALL}¦{end}", f"{JSON}¦{end}")


def round_trip(model, streamed=False, messages=HELLO, **fields):
    """Gives the two messages."""
    fields["tools"] = [CHAT_TOOL]
    choice = fields.pop("tool_choice", "auto")
    first = model.chat(streamed, messages, tool_choice=choice, **model.calling, **fields)
    called = first.choices[0].message
    (call,) = called.tool_calls
    assert (first.choices[0].finish_reason, call.function.name) == ("tool_calls", "weather")
    assert (json.loads(call.function.arguments), called.content or None) == (ARGUMENTS, None)
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sleet"}
    history = [*messages, called.model_dump(exclude_none=True), result]
    second = model.chat(streamed, history, **model.answering, **fields)
    assert (second.choices[0].finish_reason, second.choices[0].message.content) == ("stop", JSON)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens
    return called, second.choices[0].message


@pytest.mark.parametrize(("streamed", "choice"), [(False, "auto"), (True, "required")])
def test_a_round_trip_with_reasoning(model, streamed, choice):
    messages = round_trip(model, streamed, tool_choice=choice, reasoning_effort="high")
    assert [message.reasoning_content for message in messages] == ["Hm.", "Hm."]


def test_a_round_trip_in_the_generic_format(plain_model):
    round_trip(plain_model, True, [{"role": "system", "content": "Be brief."}, *HELLO])


def test_a_schema_holds_after_the_reasoning(model):
    schema = {"name": "weather", "strict": True, "schema": WEATHER}
    fields = {"response_format": {"type": "json_schema", "json_schema": schema}}
    message = model.chat(**fields, **model.answering, reasoning_effort="low").choices[0].message
    assert (message.reasoning_content, message.content) == ("Hm.", JSON)


def test_a_model_that_writes_noise_is_held_to_its_call(model):
    named = {"type": "function", "function": {"name": "weather"}}
    fields = {"tools": [CHAT_TOOL], "tool_choice": named, "reasoning_effort": "none"}
    for seed in range(3):
        reply = model.server.post(
            CHAT, messages=HELLO, seed=seed, temperature=100, top_k=0, max_tokens=900, **fields
        )
        (choice,) = reply["choices"]
        assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
        validate(json.loads(choice["message"]["tool_calls"][0]["function"]["arguments"]), WEATHER)


def test_typed_markers_are_plain_text(model):
    def count(words):
        messages = [{"role": "user", "content": words}]
        return model.chat(messages=messages, max_tokens=1).usage.prompt_tokens

    assert count('<|channel|><|call|><|tool_call><|"|>') == count(
        '[|channel|][|call|][|tool_call][|"|]'
    )


def test_responses(model):
    fields = {
        "model": "tiny",
        "tools": [{"type": "function", "name": "weather", "parameters": WEATHER}],
        "reasoning": {"effort": "high"},
    }
    create = model.server.client().responses.create
    first = create(input=HELLO, extra_body=model.calling, **fields)
    thought, call = first.output
    assert (thought.content[0].text, json.loads(call.arguments)) == ("Hm.", ARGUMENTS)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sleet"}
    second = create(input=[*HELLO, thought, call, result], extra_body=model.answering, **fields)
    assert second.output_text == JSON
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens


def test_messages(model):
    fields = {
        "model": "tiny",
        "max_tokens": 2000,
        "tools": [{"name": "weather", "input_schema": WEATHER}],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
    }
    client = anthropic.Anthropic(base_url=model.server.url, api_key="unused", max_retries=0)
    with client.messages.stream(messages=HELLO, extra_body=model.calling, **fields) as stream:
        first = stream.get_final_message()
    thought, call = first.content
    assert (thought.thinking, call.input, first.stop_reason) == ("Hm.", ARGUMENTS, "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Sleet"}
    turns = [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    second = client.messages.create(messages=HELLO + turns, extra_body=model.answering, **fields)
    assert (second.content[-1].text, second.stop_reason) == (JSON, "end_turn")
    assert second.usage.cache_read_input_tokens >= first.usage.input_tokens


def test_the_terminal_keeps_reasoning_out_of_a_pipe(request, brisk, tmp_path):
    name, markers, call, answer = FAMILIES["harmony"]
    template = find_template(request, name)
    write_scripted(tmp_path / "scripted.gguf", template, markers, [answer, call], unbiased=True)
    command = [brisk, "run", tmp_path / "scripted.gguf", "Hello", "--temp", "0"]
    result = subprocess.run(command, input="", capture_output=True, text=True, check=True)
    assert result.stdout == f"{JSON}\n"
    assert "Hm." in result.stderr


def test_gemma_markers_that_a_file_calls_ordinary_stay_text(brisk, tmp_path):
    markers = ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>']
    config = make_config("llama", vocab_size=len(TOKENS) + len(markers), added_tokens=markers)
    kinds = [gguf.TokenType.NORMAL] * len(TOKENS) + [gguf.TokenType.USER_DEFINED] * len(markers)
    types = {"tokenizer.ggml.token_type": [int(kind) for kind in kinds]}
    command = [brisk, "tokenize", write_gguf(tmp_path / "model.gguf", config, metadata=types)]
    ids = subprocess.run(command, input="".join(markers).encode(), capture_output=True, check=True)
    assert max(json.loads(ids.stdout)) < len(TOKENS)
