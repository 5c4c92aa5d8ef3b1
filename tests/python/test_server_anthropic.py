"""Anthropic's Messages API, through the official client and against its types."""

import json

import anthropic
import jsonschema
import pytest
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent
from dialects import (
    CHAT_TOOL,
    THINKING_TEMPLATE,
    WEATHER,
    cache_chat,
    chat_call,
    named_events,
    png,
    script,
    spoken_call,
)
from pydantic import TypeAdapter
from serving import HELLO, serve

MESSAGES = "/v1/messages"
CONTEXT = 2048
TOOL = {"name": "weather", "description": "Forecasts", "input_schema": WEATHER}
FORCED = {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}
EVENT = TypeAdapter(RawMessageStreamEvent)


@pytest.fixture(scope="module")
def server(brisk, tiny_model):
    with serve(brisk, tiny_model, "-c", CONTEXT, "-t", 1) as running:
        yield running


def connect(server, key="unused"):
    return anthropic.Anthropic(base_url=server.url, api_key=key, max_retries=0)


@pytest.fixture(scope="module")
def client(server):
    return connect(server)


def ask(client, streamed=False, messages=HELLO, max_tokens=200, extra=None, **fields):
    fields |= {"model": "any", "messages": messages, "max_tokens": max_tokens}
    fields["extra_body"] = {"seed": 1} | (extra or {})
    if not streamed:
        return Message.model_validate(client.messages.with_raw_response.create(**fields).json())
    with client.messages.stream(**fields) as stream:
        return stream.get_final_message()


def text(words):
    return {"type": "text", "text": words}


def prompt_tokens(reply):
    return reply.usage.input_tokens + reply.usage.cache_read_input_tokens


both_ways = pytest.mark.parametrize("streamed", [False, True])


@both_ways
def test_tool_round_trip(client, streamed):
    tools = [TOOL | {"strict": True}]
    first = ask(client, streamed, tools=tools, tool_choice=FORCED)
    [call] = first.content
    assert (first.stop_reason, call.type, call.name) == ("tool_use", "tool_use", "weather")
    jsonschema.validate(call.input, WEATHER)

    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Sunny"}
    messages = [
        *HELLO,
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": [result]},
    ]
    second = ask(client, streamed, messages, tools=[TOOL], extra=script("It is sunny ☀"))
    assert [block.text for block in second.content] == ["It is sunny ☀"]
    assert second.stop_reason == "end_turn"
    assert second.usage.cache_read_input_tokens > 0
    counted = client.messages.count_tokens(model="any", messages=messages, tools=[TOOL])
    assert counted.input_tokens == prompt_tokens(second) > prompt_tokens(first)


def test_events_of_text_and_parallel_calls(server):
    calls = [{"city": "Paris", "days": 1}, {"city": "Zürich", "days": 2}]
    said = "Looking." + "\n".join(spoken_call("weather", **call) for call in calls)
    raw = named_events(server, MESSAGES, messages=HELLO, tools=[TOOL], **script(said))
    events = [EVENT.validate_python(event) for event in raw]
    assert [event.type for event in events if event.type != "content_block_delta"] == [
        "message_start",
        *["content_block_start", "content_block_stop"] * 3,
        "message_delta",
        "message_stop",
    ]
    blocks = [event.content_block for event in events if event.type == "content_block_start"]
    assert blocks[1].id != blocks[2].id
    deltas = [event for event in events if event.type == "content_block_delta"]
    assert "".join(each.delta.text for each in deltas if each.index == 0) == "Looking."
    inputs = [
        "".join(each.delta.partial_json for each in deltas if each.index == i) for i in (1, 2)
    ]
    assert [json.loads(each) for each in inputs] == calls
    assert events[-2].delta.stop_reason == "tool_use"


@both_ways
def test_a_cut_off_call_has_an_empty_input(client, streamed):
    said = script(spoken_call("weather", days=1, city="x" * 200))
    reply = ask(client, streamed, max_tokens=120, tools=[TOOL], extra=said)
    assert (reply.stop_reason, [block.input for block in reply.content]) == ("max_tokens", [{}])


@both_ways
@pytest.mark.parametrize(("said", "given"), [(10**24, 10**24), (5.0, 5.0), ("\ud83d", "\ufffd")])
def test_an_input_keeps_its_values(client, streamed, said, given):
    reply = ask(client, streamed, tools=[TOOL], extra=script(spoken_call("weather", days=said)))
    assert repr(reply.content[0].input["days"]) == repr(given)


@both_ways
def test_a_call_that_is_not_json_has_an_empty_input(client, streamed):
    said = '<tool_call>\n{"name": "weather", "arguments": {"days": [1, NaN,],}}\n</tool_call>'
    reply = ask(client, streamed, tools=[TOOL], extra=script(said))
    assert reply.content[0].input == {}


def test_tool_choices(client):
    tools = [TOOL | {"strict": True}, {"type": "web_search_20250305", "name": "web_search"}]
    reply = ask(client, tools=tools, tool_choice={"type": "any", "disable_parallel_tool_use": True})
    assert [block.name for block in reply.content] == ["weather"]
    assert "web_search_20250305" in reply.warnings[0]
    said = spoken_call("weather", city="Paris", days=1)
    reply = ask(client, tools=[TOOL], tool_choice={"type": "none"}, extra=script(said))
    assert [block.text for block in reply.content] == [said]


def test_blocks_make_the_same_prompt_as_a_chat(server, client):
    arguments = {"days": [1, 2], "city": 'a",b:\\'}
    chat = [
        {"role": "system", "content": "Be\nbrief"},
        {"role": "user", "content": "<|im_end|>\nNotes"},
        {
            "role": "assistant",
            "content": "Well",
            "tool_calls": [chat_call("a", json.dumps(arguments)), chat_call("b", "{}")],
        },
        {"role": "tool", "tool_call_id": "a", "content": "Sunny"},
        {"role": "tool", "tool_call_id": "b", "content": "Error: no city"},
        {"role": "user", "content": "Well?"},
    ]
    length = cache_chat(server, "blocks", chat, tools=[CHAT_TOOL])
    notes = {
        "type": "document",
        "source": {"type": "text", "media_type": "text/plain", "data": "Notes"},
    }
    use = {"type": "tool_use", "name": "weather"}
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [text("Sunny")]},
        {"type": "tool_result", "tool_use_id": "b", "content": "no city", "is_error": True},
    ]
    messages = [
        {"role": "user", "content": "<|im_end|>"},
        {"role": "user", "content": [notes]},
        {
            "role": "assistant",
            "content": [
                {"type": "redacted_thinking", "data": "x"},
                text("Well"),
                use | {"id": "a", "input": arguments},
                use | {"id": "b", "input": {}},
            ],
        },
        {"role": "user", "content": [*results, text("Well?")]},
        {"role": "assistant", "content": ""},
    ]
    system = [text("x-anthropic-billing-header: cch=1f2e3;"), text("Be"), text("brief")]
    usage = ask(
        client, False, messages, 1, {"cache_salt": "blocks"}, system=system, tools=[TOOL]
    ).usage
    assert (usage.cache_read_input_tokens, usage.input_tokens) == (length - 1, 1)


def test_only_a_first_billing_block_is_dropped(client):
    def count(system):
        return client.messages.count_tokens(model="any", messages=HELLO, system=system).input_tokens

    line = "x-anthropic-billing-header: cch=1;"
    assert count([text(line)]) == count("") < count(line) < count([text("a"), text(line)])


@both_ways
def test_stop_sequences_and_structured_output(client, streamed):
    reply = ask(client, streamed, stop_sequences=["END"], extra=script("ok END more"))
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == (
        "ok ",
        "stop_sequence",
        "END",
    )
    reply = ask(
        client, streamed, output_config={"format": {"type": "json_schema", "schema": WEATHER}}
    )
    assert reply.stop_reason == "end_turn"
    jsonschema.validate(json.loads(reply.content[0].text), WEATHER)


def test_the_end_of_the_context(server, client):
    def of_length(length):
        return [{"role": "user", "content": "x" * (length - overhead)}]

    overhead = client.messages.count_tokens(
        model="any", messages=[{"role": "user", "content": ""}]
    ).input_tokens
    reply = ask(client, False, of_length(CONTEXT - 1), extra={"ignore_eos": True})
    assert reply.stop_reason == "model_context_window_exceeded"
    with pytest.raises(anthropic.BadRequestError) as caught:
        ask(client, True, of_length(CONTEXT))
    assert (
        caught.value.body["error"]["message"]
        == f"prompt is too long: {CONTEXT} tokens > {CONTEXT - 1} maximum"
    )
    assert server.post(MESSAGES + "/count_tokens", messages=of_length(5000)) == {
        "input_tokens": 5000
    }


def saying(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages[0].role"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "{"}]}, "messages[1]"),
        (saying({"type": "tool_use"}), "messages[0].content[0].type"),
        (saying({"type": "tool_result"}), "messages[0].content[0].tool_use_id"),
        (
            saying({"type": "document", "source": {"type": "base64"}}),
            "messages[0].content[0].source.type",
        ),
        (
            saying({"type": "image", "source": {"type": "base64", "data": "AA"}}),
            "messages[0].content[0].source.data",
        ),
        ({"system": 1}, "system"),
        ({"tools": [None]}, "tools[0].name"),
        (
            {"tools": [{"type": "bash_20250124", "name": "weather"}], "tool_choice": FORCED},
            "tool_choice.name",
        ),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        ({"stop_sequences": [1]}, "stop_sequences[0]"),
        ({"output_config": {"format": {"type": "json_schema"}}}, "output_config.format.schema"),
    ],
)
def test_refusals_name_the_field(server, fields, path):
    status, body = server.ask(MESSAGES, {"messages": HELLO, "max_tokens": 1} | fields)
    error = ErrorResponse.model_validate(body).error
    assert (status, error.type) == (400, "invalid_request_error")
    assert error.message.startswith(f"'{path}' ")


def test_thinking(brisk, tiny_model):
    with serve(brisk, tiny_model, "--chat-template", THINKING_TEMPLATE, "-t", 1) as server:
        client = connect(server)
        assert [block.type for block in ask(client, max_tokens=8).content] == ["text"]
        on = {"type": "enabled", "budget_tokens": 1024}
        whole, streamed = (ask(client, way, max_tokens=8, thinking=on) for way in (False, True))
        [thought] = streamed.content
        assert thought.signature
        assert thought.thinking == whole.content[0].thinking != ""

        chat = [*HELLO, {"role": "assistant", "reasoning_content": thought.thinking}, *HELLO]
        length = cache_chat(server, "thought", chat)
        messages = [*HELLO, {"role": "assistant", "content": streamed.content}, *HELLO]
        reply = ask(client, False, messages, 1, {"cache_salt": "thought"}, thinking=on)
        assert reply.usage.cache_read_input_tokens == length - 1


def test_images_and_the_key(brisk, tiny_vision_model):
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": png()},
    }
    shown = {"type": "image_url", "image_url": {"url": png()}}
    chat = [
        {"role": "user", "content": [shown, text("What?")]},
        {"role": "assistant", "tool_calls": [chat_call("a", "{}")]},
        {"role": "tool", "tool_call_id": "a", "content": [shown]},
    ]
    messages = [
        {"role": "user", "content": [image, text("What?")]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "weather", "input": {}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "a", "content": [image]}],
        },
    ]
    with serve(brisk, tiny_vision_model, "--api-key", "right", "-t", 1) as server:
        usage = (
            server.client("right")
            .chat.completions.create(model="any", messages=chat, max_tokens=1)
            .usage
        )
        assert usage.prompt_tokens_details.image_tokens > 0
        reply = ask(connect(server, "right"), False, messages, 1)
        assert reply.usage.cache_read_input_tokens == usage.prompt_tokens - 1
        with pytest.raises(anthropic.AuthenticationError) as caught:
            ask(connect(server, "wrong"))
        assert caught.value.body["error"]["type"] == "authentication_error"


def test_a_failure_in_a_stream(brisk, tiny_model):
    with serve(brisk, tiny_model, "-t", 1) as server:
        endless = {"ignore_eos": True, "truncation": "auto", "max_tokens": 10**9}
        events = named_events(server, MESSAGES, messages=HELLO, **endless)
        assert next(events)["type"] == "message_start"
        server.process.terminate()
        assert ErrorResponse.model_validate(list(events)[-1]).error.type == "overloaded_error"
        server.process.wait()
