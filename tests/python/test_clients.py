"""Tool calls, reasoning and structured output on /v1/chat/completions, through real clients.

The model's weights are random, so a grammar is what makes it say anything in particular.
"""

import json
from typing import Literal

import openai
import pydantic
import pytest
from serving import CHAT, COMPLETIONS, HELLO, NATIVE, serve
from tiny_models import CHATML, write_gguf

pytestmark = pytest.mark.threaded


class Weather(pydantic.BaseModel):
    """Tells the weather."""

    city: Literal["Oslo", "Zürich"]
    days: int = pydantic.Field(ge=1, le=7)


WEATHER = {
    "type": "function",
    "function": {"name": "Weather", "parameters": Weather.model_json_schema()},
}
CLOCK = {"type": "function", "function": {"name": "clock"}}
NAMED = {"type": "function", "function": {"name": "Weather"}}
THINKING = CHATML.replace(
    "assistant\n{% endif %}",
    "assistant\n{{ '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' }}"
    "{% endif %}",
)


@pytest.fixture(scope="module")
def server(brisk, tiny_model):
    with serve(brisk, tiny_model) as running:
        yield running


def complete(server, streamed, **request):
    request = {"model": "tiny", "messages": HELLO, "seed": 1} | request
    if not streamed:
        return server.client().chat.completions.create(**request)
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in server.client().chat.completions.create(**request, stream=True):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def saying(text):
    return {"grammar": f"root ::= {json.dumps(text, ensure_ascii=False)}"}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("choice", [NAMED, "required"])
def test_a_tool_round_trip(server, streamed, choice):
    settings = {"tools": [WEATHER], "parallel_tool_calls": False}
    first = complete(server, streamed, tool_choice=choice, **settings)
    message = first.choices[0].message
    (call,) = message.tool_calls
    assert (first.choices[0].finish_reason, call.function.name) == ("tool_calls", "Weather")
    Weather.model_validate_json(call.function.arguments)
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sleet"}
    history = [*HELLO, message.model_dump(exclude_none=True), result]
    second = complete(server, streamed, messages=history, max_tokens=3, **settings)
    assert second.choices[0].finish_reason == "length"
    prompt = server.post("/apply-template", messages=history, tools=[WEATHER])["prompt"]
    assert "Sleet" in prompt
    assert json.loads(call.function.arguments)["city"] in prompt.split("Hello")[1]


@pytest.mark.parametrize("streamed", [False, True])
def test_parallel_calls_after_text(server, streamed):
    calls = [
        {"name": "Weather", "arguments": {"city": "Zürich", "days": 2}},
        {"name": "clock", "arguments": {}},
    ]
    text = "One moment.\n" + "\n".join(f"<tool_call>\n{json.dumps(c)}\n</tool_call>" for c in calls)
    reply = complete(server, streamed, tools=[WEATHER, CLOCK], extra_body=saying(text), n=2)
    ids = set()
    for choice in reply.choices:
        made = choice.message.tool_calls
        assert [
            {"name": c.function.name, "arguments": json.loads(c.function.arguments)} for c in made
        ] == calls
        assert (choice.message.content, choice.finish_reason) == ("One moment.", "tool_calls")
        ids |= {call.id for call in made}
    assert len(ids) == 4

    unparsed = complete(
        server, streamed, tools=[WEATHER], tool_choice="none", extra_body=saying(text)
    )
    assert (unparsed.choices[0].message.content, unparsed.choices[0].finish_reason) == (
        text,
        "stop",
    )


def test_a_call_that_is_cut_off_is_not_called_complete(server):
    whole = complete(server, False, tools=[WEATHER], tool_choice=NAMED)
    short = whole.usage.completion_tokens - 20
    cut = complete(server, False, tools=[WEATHER], tool_choice=NAMED, max_tokens=short)
    assert cut.choices[0].finish_reason == "length"


@pytest.mark.parametrize("streamed", [False, True])
def test_langchain(server, streamed):
    langchain_openai = pytest.importorskip("langchain_openai")
    from langchain_core.messages import HumanMessage
    from langchain_core.tools import tool

    @tool("Weather", args_schema=Weather)
    def weather(city, days):
        return f"{days} days of sleet in {city}"

    model = langchain_openai.ChatOpenAI(
        base_url=f"{server.url}/v1", api_key="-", streaming=streamed
    )
    history = [HumanMessage("Hello")]
    history.append(model.bind_tools([weather], tool_choice="Weather").invoke(history))
    history.append(weather.invoke(history[1].tool_calls[0]))
    assert "days of sleet" in history[2].content
    answer = model.with_structured_output(Weather).invoke(history)
    assert isinstance(answer, Weather)


def test_pydantic_models_and_json_objects(server):
    completions = server.client().chat.completions
    parsed = completions.parse(model="", messages=HELLO, response_format=Weather, stop=["y"])
    assert isinstance(parsed.choices[0].message.parsed, Weather)
    closing = {str(3 + ord(character)): 8 for character in '"}'}
    any_object = {"type": "json_object"}
    reply = complete(server, False, response_format=any_object, logit_bias=closing)
    assert isinstance(json.loads(reply.choices[0].message.content), dict)
    schema = Weather.model_json_schema()
    Weather.model_validate_json(server.post(NATIVE, prompt="Hi", json_schema=schema)["content"])
    assert server.post(COMPLETIONS, prompt="Hi", **saying(" ok"))["choices"][0]["text"] == " ok"


def test_a_chat_formats_stop_string_does_not_cut_json(brisk, tiny_model):
    with serve(brisk, tiny_model, "--chat_format", "vicuna") as server:
        reply = complete(server, False, extra_body={"json_schema": {"const": "a</s>b"}})
    assert json.loads(reply.choices[0].message.content) == "a</s>b"


def test_what_cannot_be_enforced_is_refused_or_named(server):
    tags = {"type": "array", "items": {"type": "boolean"}, "maxItems": 2, "uniqueItems": True}
    schema = {"type": "object", "properties": {"tags": tags}}

    def ask(strict):
        format = {"type": "json_schema", "json_schema": {"schema": schema, "strict": strict}}
        body = {"response_format": format, "tools": [{"type": "web_search"}], "max_tokens": 1}
        return server.ask(CHAT, {"messages": HELLO} | body)

    status, refusal = ask(True)
    assert (status, refusal["error"]["param"]) == (400, "response_format")
    assert "uniqueItems" in refusal["error"]["message"]
    assert "#/properties/tags" in refusal["error"]["message"]
    skipped, relaxed = ask(False)[1]["warnings"]
    assert "web_search" in skipped
    assert "uniqueItems" in relaxed


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [CLOCK], "tool_choice": NAMED}, "tool_choice.function.name"),
        ({"tools": [CLOCK, CLOCK]}, "tools[1].function.name"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        ({"response_format": {"type": "json_object"}, **saying("x")}, "grammar"),
        ({"grammar": "root ::= missing"}, "grammar"),
    ],
)
def test_refusals_name_the_field(server, body, param):
    status, reply = server.ask(CHAT, {"messages": HELLO} | body)
    assert (status, reply["error"]["param"]) == (400, param)


@pytest.mark.parametrize("streamed", [False, True])
def test_reasoning_is_split_off_and_a_schema_waits_for_it(brisk, tmp_path, streamed):
    model = write_gguf(tmp_path / "m.gguf", metadata={"tokenizer.chat_template": THINKING})
    format = {"type": "json_schema", "json_schema": {"schema": {"const": 7}}}
    with serve(brisk, model) as server:
        thinking = (
            complete(server, streamed, response_format=format, max_tokens=9).choices[0].message
        )
        direct = complete(server, streamed, response_format=format, reasoning_effort="none")
        kept = complete(server, streamed, max_tokens=9, extra_body={"reasoning_format": "none"})
    assert thinking.reasoning_content
    assert not thinking.content
    assert json.loads(direct.choices[0].message.content) == 7
    assert kept.choices[0].message.content
