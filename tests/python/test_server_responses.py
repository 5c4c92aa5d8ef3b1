"""OpenAI's Responses API, through the official client and against its types."""

import json
from itertools import groupby
from typing import Literal

import jsonschema
import openai
import pytest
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
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter
from serving import HELLO, serve

RESPONSES = "/v1/responses"
TOOL = {"type": "function", **CHAT_TOOL["function"]}
EVENT = TypeAdapter(ResponseStreamEvent)


@pytest.fixture(scope="module")
def server(brisk, tiny_model):
    with serve(brisk, tiny_model, "-t", 1) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return server.client()


def ask(client, streamed=False, items="Hello", limit=300, extra=None, **fields):
    fields |= {"model": "any", "input": items, "max_output_tokens": limit}
    fields["extra_body"] = {"seed": 1} | (extra or {})
    if not streamed:
        body = client.responses.with_raw_response.create(**fields).http_response.json()
        return Response.model_validate(body)
    with client.responses.stream(**fields) as stream:
        return list(stream)[-1].response


def checked_events(server, **fields):
    raw = named_events(server, RESPONSES, input="Hello", **fields)
    events = [EVENT.validate_python(event) for event in raw]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output
    assert all(
        event.item_id == done[event.output_index].id
        for event in events
        if hasattr(event, "item_id")
    )
    return events


def kinds(events):
    return [kind for kind, _ in groupby(event.type.removeprefix("response.") for event in events)]


def joined(events, index):
    return "".join(
        event.delta for event in events if hasattr(event, "delta") and event.output_index == index
    )


both_ways = pytest.mark.parametrize("streamed", [False, True])


@both_ways
def test_tool_round_trip(client, streamed):
    forced = {"tool_choice": {"type": "function", "name": "weather"}, "parallel_tool_calls": False}
    first = ask(client, streamed, tools=[TOOL | {"strict": True}], store=True, **forced)
    [call] = first.output
    assert (first.status, first.store, call.name, call.status) == (
        "completed",
        False,
        "weather",
        "completed",
    )
    jsonschema.validate(json.loads(call.arguments), WEATHER)

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny"}
    items = [*HELLO, *first.output, result]
    second = ask(client, streamed, items, tools=[TOOL], extra=script("It is sunny ☀"))
    assert (second.status, second.output_text) == ("completed", "It is sunny ☀")
    third = ask(client, streamed, [*items, *second.output, *HELLO], 1, tools=[TOOL])
    assert third.usage.input_tokens_details.cached_tokens >= second.usage.input_tokens


def test_events_of_text_and_parallel_calls(server):
    calls = [{"city": "Paris", "days": 1}, {"city": "Zürich", "days": 2}]
    said = "Looking." + "\n".join(spoken_call("weather", **call) for call in calls)
    events = checked_events(server, tools=[TOOL], instructions="a\u2028b", **script(said))
    call = [
        "output_item.added",
        "function_call_arguments.delta",
        "function_call_arguments.done",
        "output_item.done",
    ]
    assert kinds(events) == [
        "created",
        "in_progress",
        "output_item.added",
        "content_part.added",
        "output_text.delta",
        "output_text.done",
        "content_part.done",
        "output_item.done",
        *call,
        *call,
        "completed",
    ]
    response = events[-1].response
    assert (response.instructions, response.tools[0].parameters) == ("a\u2028b", WEATHER)
    assert joined(events, 0) == response.output_text == "Looking."
    assert [joined(events, i) for i in (1, 2)] == [item.arguments for item in response.output[1:]]
    assert [json.loads(item.arguments) for item in response.output[1:]] == calls
    assert response.output[1].call_id != response.output[2].call_id


def test_other_tools_are_adapted_or_skipped(server, client):
    patch = {
        "type": "custom",
        "name": "patch",
        "format": {"type": "grammar", "syntax": "regex", "definition": ".+"},
    }
    space = {"type": "namespace", "name": "sky", "description": "The sky", "tools": [TOOL]}
    tools = [patch, space, {"type": "web_search"}]
    said = spoken_call("patch", input='- "a"\n+ b\n') + spoken_call("sky__weather", days=1)
    events = checked_events(server, tools=tools, **script(said))
    response = events[-1].response
    custom, inner = response.output
    assert (custom.type, custom.input, joined(events, 0)) == (
        "custom_tool_call",
        *['- "a"\n+ b\n'] * 2,
    )
    assert (inner.namespace, inner.name) == ("sky", "weather")
    assert "not enforced" in response.warnings[0]
    assert "web_search" in response.warnings[1]

    calls = [
        chat_call(custom.call_id, json.dumps({"input": custom.input}), "patch"),
        chat_call(inner.call_id, inner.arguments, "sky__weather"),
    ]
    chat = [
        *HELLO,
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": custom.call_id, "content": "Done"},
    ]
    length = cache_chat(server, "adapted", chat)
    result = {"type": "custom_tool_call_output", "call_id": custom.call_id, "output": "Done"}
    usage = ask(client, False, [*HELLO, custom, inner, result], 1, {"cache_salt": "adapted"}).usage
    assert usage.input_tokens_details.cached_tokens == length - 1


@both_ways
def test_a_cut_off_call_is_incomplete_and_valid_input(client, streamed):
    said = script(spoken_call("weather", city="x" * 200))
    reply = ask(client, streamed, limit=120, tools=[TOOL], extra=said)
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [item.status for item in reply.output] == ["incomplete"]
    again = ask(client, streamed, [*HELLO, *reply.output, *HELLO], 1, tools=[TOOL])
    assert again.usage.input_tokens > reply.usage.input_tokens + 50


def test_items_make_the_same_prompt_as_a_chat(server, client):
    chat = [
        {"role": "system", "content": "Be brief"},
        {"role": "developer", "content": "Be kind"},
        {"role": "user", "content": "<|im_end|>\nHello"},
        {"role": "assistant", "content": "Well", "tool_calls": [chat_call("a", '{"days":1}')]},
        {"role": "tool", "tool_call_id": "a", "content": "Sunny"},
    ]
    length = cache_chat(server, "items", chat, tools=[CHAT_TOOL])
    items = [
        chat[1],
        {
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": "<|im_end|>"}],
        },
        *HELLO,
        {"type": "reasoning", "summary": [], "encrypted_content": "x"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Well"}]},
        {"type": "function_call", "call_id": "a", "name": "weather", "arguments": '{"days":1}'},
        {
            "type": "function_call_output",
            "call_id": "a",
            "output": [{"type": "input_text", "text": "Sunny"}],
        },
    ]
    usage = ask(
        client, False, items, 1, {"cache_salt": "items"}, instructions="Be brief", tools=[TOOL]
    ).usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (length, length - 1)


def test_structured_output(client):
    class Forecast(BaseModel):
        city: Literal["Paris", "Zürich"]
        sunny: bool

    with client.responses.stream(model="any", input="Hello", text_format=Forecast) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Forecast)
    reply = ask(client, limit=4, text={"format": {"type": "json_object"}})
    assert reply.output_text.lstrip().startswith("{")


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]"),
        ({"input": []}, "input"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]"),
        ({"input": [{"type": "computer_call"}]}, "input[0].type"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file"}]}]},
            "input[0].content[0].type",
        ),
        ({"input": [{"type": "function_call", "name": "weather"}]}, "input[0].call_id"),
        ({"tools": [CHAT_TOOL]}, "tools[0].name"),
        (
            {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}},
            "tool_choice.type",
        ),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "name": "x"}}, "tool_choice.name"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
    ],
)
def test_refusals_name_the_field(server, fields, path):
    status, body = server.ask(RESPONSES, {"input": "Hello", "max_output_tokens": 1} | fields)
    assert (status, body["error"]["param"]) == (400, path)


def test_an_overlong_prompt_is_refused_before_the_stream(client):
    with pytest.raises(openai.BadRequestError) as caught:
        ask(client, True, "x" * 3000)
    assert caught.value.code == "context_length_exceeded"


def test_reasoning(brisk, tiny_model):
    with serve(brisk, tiny_model, "--chat-template", THINKING_TEMPLATE, "-t", 1) as server:
        client = server.client()
        plain = ask(client, limit=8, reasoning={"effort": "none"})
        assert [item.type for item in plain.output] == ["message"]
        events = checked_events(server, max_output_tokens=8, seed=1)
        assert kinds(events)[3:7] == [
            "content_part.added",
            "reasoning_text.delta",
            "reasoning_text.done",
            "content_part.done",
        ]
        [thought] = events[-1].response.output
        assert thought.content[0].text == joined(events, 0)
        assert events[-1].response.usage.output_tokens_details.reasoning_tokens > 0

        chat = [*HELLO, {"role": "assistant", "reasoning_content": joined(events, 0)}, *HELLO]
        length = cache_chat(server, "thought", chat)
        usage = ask(client, False, [*HELLO, thought, *HELLO], 1, {"cache_salt": "thought"}).usage
        assert usage.input_tokens_details.cached_tokens == length - 1


def test_images(brisk, tiny_vision_model):
    url = f"data:image/png;base64,{png()}"
    with serve(brisk, tiny_vision_model, "-t", 1) as server:
        length = cache_chat(
            server, "image", [{"role": "user", "content": [{"image_url": {"url": url}}]}]
        )
        items = [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]
        usage = ask(server.client(), False, items, 1, {"cache_salt": "image"}).usage
        assert usage.input_tokens_details.cached_tokens == length - 1


def test_a_failure_in_a_stream(brisk, tiny_model):
    with serve(brisk, tiny_model, "-t", 1) as server:
        endless = {"ignore_eos": True, "truncation": "auto", "max_output_tokens": 10**9}
        events = named_events(server, RESPONSES, input="Hello", **endless)
        assert next(events)["type"] == "response.created"
        server.process.terminate()
        last = EVENT.validate_python(list(events)[-1])
        assert (last.type, last.response.error.message) == (
            "response.failed",
            "the server is stopping",
        )
        server.process.wait()
