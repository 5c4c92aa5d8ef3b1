"""Reading tool calls and reasoning from replies, and putting them back into the next prompt."""

import re

import pytest
from chat_oracle import dump_json, jinja2_render
from reply_cases import (
    CALLS,
    OWN,
    PLAIN,
    REAL,
    THINKING,
    TOOLS,
    USER,
    assistant,
    find_template,
    results,
    start_reader,
    tool,
    written_reply,
)

HERMES, XML, LLAMA = OWN["hermes"], OWN["qwen-xml"], OWN["llama-3"]
NOW = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
THINKER = HERMES + "{{ start }}{# <think> #}"


@pytest.fixture(scope="module")
def reader(build_dir):
    yield from start_reader(build_dir)


@pytest.mark.parametrize("name", [*OWN, *REAL])
def test_reads_back_what_the_template_renders(reader, request, name):
    source, syntax = find_template(request, name), REAL.get(name, name)
    assert reader.ask(source, tools=TOOLS)["syntax"] == syntax
    calls = CALLS[:1] if syntax in ("llama-3", "harmony") else CALLS
    thinks = "<think>" in source or syntax in ("gemma-4", "harmony")
    message = assistant(calls, reasoning_content=f"Try {NOW}.\n\nYes.")
    thought = [("reasoning", message["reasoning_content"])] if thinks else []
    reply = written_reply(source, message)
    assert reader.parts(source, reply, tools=TOOLS, variables=THINKING) == thought + calls


@pytest.mark.parametrize("name", [*OWN, *REAL])
def test_takes_any_clients_history(reader, request, name):
    source = find_template(request, name)
    called = assistant(CALLS, ids="toolu_some-long-id_")
    history = [USER, called, *results(called), {"role": "user", "content": "Also this"}]
    bare_tool = {"type": "function", "function": {"name": "bare"}}
    text = reader.prompt(source, history, tools=[*TOOLS, bare_tool])
    assert re.findall(r"result \d|Also this", text) == [
        *(f"result {i}" for i in "012"),
        "Also this",
    ]
    assert "a note that is long" in text
    assert "bare" in text


@pytest.mark.parametrize("name", REAL)
def test_prompts_are_the_templates_own(reader, request, name):
    source, called = find_template(request, name), assistant(CALLS[:1])
    history = [USER, called, *results(called)]
    assert reader.prompt(source, history, tools=TOOLS) == jinja2_render(
        source, history, tools=TOOLS
    )


def test_long_ids_become_short_and_stay_paired(reader):
    called = assistant(CALLS, ids="call_with_a_long_id_")
    history = [USER, called, *results(called)]
    text = reader.prompt(OWN["mistral-id"], history, tools=TOOLS)
    ids = re.findall(r"\[CALL_ID\]([a-zA-Z0-9]{9})\[ARGS\]", text)
    assert len(set(ids)) == len(CALLS)
    assert re.findall(r"<tool>(\w+):", text) == ids
    assert reader.prompt(
        OWN["mistral-id"], [*history, assistant([], "Hi")], tools=TOOLS
    ).startswith(text)


def test_generic_calls_render_back_as_written(reader):
    reply = (
        'So.\n\n<tool_call>\n{"name": "edit", "arguments": {"old":  "</s>"}}\n</tool_call>\n' + NOW
    )
    first = reader.ask(PLAIN, replies=[[reply]], tools=TOOLS)
    (_, _, said), *calls = first["replies"][0]["parts"]
    called = assistant([(name, text) for _, name, text in calls], said)
    history = [USER, called, *results(called), {"role": "user", "content": "Also this"}]
    before, after = (reader.prompt(PLAIN, chat, tools=TOOLS) for chat in ([USER], history))
    assert "Does edit." in before
    assert after.startswith(before + reply + "</s><user>Tool result:\nresult 0\n")
    spans = reader.ask(PLAIN, history, tools=TOOLS)["spans"]
    own = "".join(text for is_content, text in spans if not is_content)
    assert own == "<user></s><assistant></s><user></s><assistant>"


def test_other_real_templates_get_the_generic_syntax(reader, outside_data):
    called = assistant(CALLS)
    history = [{"role": "system", "content": "Be brief."}, USER, called, *results(called)]
    paths = [p for p in (outside_data / "chat-templates").glob("*.jinja") if p.stem not in REAL]
    assert paths
    for path in paths:
        assert reader.ask(path.read_text(), tools=TOOLS)["syntax"] == "generic", path
        text = reader.prompt(path.read_text(), history, tools=TOOLS)
        assert text.count("Does edit.") == 1, path
        assert text.index("Be brief.") < text.index(NOW) < text.index("result 2"), path


def xml(body):
    return f"<tool_call>\n<function=edit>\n{body}</function>\n</tool_call>"


def text(words):
    return "text", words


DONE = ("now", {})
BARE = '{"name": "now", "parameters": {}}'
BROKEN = '<tool_call>{"name": "edit", "arguments": {"old": oops}}</tool_call>'


@pytest.mark.parametrize(
    ("syntax", "reply", "expected"),
    [
        ("hermes", f"a <\n{NOW}\nb<{NOW}\n", [text("a <"), DONE, text("b<"), DONE]),
        (
            "hermes",
            '<tool_call>{"arguments": {"a": [1]}, "x": 1, "name": "f"}',
            [("f", {"a": [1]})],
        ),
        ("hermes", '<tool_call>[{"name": "now"}, {"name": "now"}]</tool_call>', [DONE, DONE]),
        ("hermes", '<tool_call>{"name": "now", "arguments": {}\n</tool_call>', [DONE]),
        ("hermes", '<tool_call>{"name": "now"}' + NOW, [DONE, DONE]),
        ("hermes", f"Use <tool_call> tags{NOW}", [text("Use <tool_call> tags"), DONE]),
        ("hermes", 'a\n<tool_call>{"nam', [text('a\n<tool_call>{"nam')]),
        ("hermes", "a <tool_c", [text("a <tool_c")]),
        ("hermes", BROKEN, [("cut_off", "edit", '{"old": '), text(BROKEN)]),
        ("hermes", '<tool_call>{"name": "f", "arguments": {"a', [("cut_off", "f", '{"a')]),
        ("qwen-xml", "a\n\n" + xml(""), [text("a"), ("edit", {})]),
        ("qwen-xml", xml("<parameter=line>7</parameter>"), [("edit", {"line": 7})]),
        ("qwen-xml", xml("<parameter=line>\n007\n</parameter>"), [("edit", {"line": "007"})]),
        ("qwen-xml", xml("<parameter=note>\n12\n</parameter>"), [("edit", {"note": "12"})]),
        ("qwen-xml", xml("<parameter=new>\n[1]\n</parameter>"), [("edit", {"new": [1]})]),
        (
            "qwen-xml",
            xml("<parameter=old>\n\n</parameter>\n</parameter>\n"),
            [("edit", {"old": "\n</parameter>"})],
        ),
        ("qwen-xml", "<tool_call>\n<function=f>\n<par", [("cut_off", "f", "{")]),
        ("qwen-xml", "<tool_call>\n<funny>", [text("<tool_call>\n<funny>")]),
        ("llama-3", f"{BARE}; {BARE}", [DONE, DONE]),
        ("llama-3", f"So<|python_tag|>{BARE}", [text("So"), DONE]),
        ("llama-3", '{"type": "function", "name": "now", "parameters": {}}', [DONE]),
        ("llama-3", BARE.replace("now", "Ann"), [text(BARE.replace("now", "Ann"))]),
        ("llama-3", ' {"name": "now", "age": 3}', [text(' {"name": "now", "age": 3}')]),
        ("llama-3", f"Write {BARE}", [text(f"Write {BARE}")]),
        ("mistral", "[a][TOOL_CALLS]now[ARGS]{}", [text("[a]"), DONE]),
        ("mistral", "[TOOL_CALLS]now[OOPS]{}", [text("[TOOL_CALLS]now[OOPS]{}")]),
    ],
)
def test_reads_irregular_replies(reader, syntax, reply, expected):
    assert reader.parts(OWN[syntax], reply, tools=TOOLS) == expected


@pytest.mark.parametrize(
    "value", ["01", "1.", "-", "1e", "tru", '"\\x"', '"\\u12g4"', "[1,]", "[1}"]
)
def test_bad_json_is_never_a_whole_call(reader, value):
    reply = NOW.replace("{}", '{"a": ' + value + "}")
    assert [part[0] for part in reader.parts(HERMES, reply, tools=TOOLS)] == ["cut_off", "text"]


@pytest.mark.parametrize(
    "schema",
    [
        {"enum": ["1", 2, "None", True]},
        {"anyOf": [{"enum": ["1", "None"]}, {"const": 2}, {"type": ["boolean", "null"]}]},
    ],
)
@pytest.mark.parametrize("value", ["1", 2, "None", True])
def test_listed_strings_stay_strings_in_xml(reader, schema, value):
    reply = xml(f"<parameter=x>\n{value}\n</parameter>\n")
    assert reader.parts(XML, reply, tools=[tool("edit", {"x": schema})]) == [("edit", {"x": value})]


def test_streams_without_waiting(reader):
    def early(source, reply):
        return reader.early(source, reply, tools=TOOLS)

    assert early(HERMES, '<tool_call>\n{"name": "edit"') == [["call", "edit", ""]]
    assert early(OWN["mistral"], '[TOOL_CALLS]edit[ARGS]{"ol') == [["call", "edit", '{"ol']]
    assert early(XML, "<tool_call><function=edit><parameter=old>\nab")[0][2] == '{"old": "ab'
    assert early(LLAMA, '{"city":') == [["text", None, '{"city":']]
    assert reader.early(HERMES, " <think> <tool_\n") == [["text", None, " <think> <tool_\n"]]


def test_rules_limit_what_is_a_call(reader):
    assert reader.parts(HERMES, NOW, tools=TOOLS, choice="none") == [text(NOW)]
    assert reader.parts(HERMES, NOW + NOW, tools=TOOLS, single_call=True) == [DONE]
    answer = dump_json(["[TOOL_CALLS]now[ARGS]{}"])
    assert reader.parts(OWN["mistral"], answer, tools=TOOLS, schema={}) == [text(answer)]


@pytest.mark.parametrize(
    ("source", "start", "unit"),
    [
        (HERMES, "", '<tool_call>{"a":"'),
        (THINKER, "<think>", "\n"),
        (XML, "<tool_call><function=edit><parameter=old>", "\n</parameter> "),
    ],
)
def test_long_replies_take_linear_time(reader, source, start, unit):
    """Going over the text again for each byte would take minutes."""
    reply = start + unit * (400_000 // len(unit)) + "end"
    parts = reader.ask(source, replies=[[reply]], tools=TOOLS)["replies"][0]["parts"]
    assert parts[-1][2].endswith("end")


@pytest.mark.parametrize(
    ("start", "reply", "expected"),
    [
        ("", "\n<think>\n a <\n\nb\n</think>\n\n c\n", [("reasoning", " a <\n\nb"), text(" c\n")]),
        ("", "<think>\n\n</think>\n\nc", [text("c")]),
        ("", "<think>a</thi", [("reasoning", "a</thi")]),
        ("", " <thin> <think>", [text(" <thin> <think>")]),
        ("<think>\n", "a\n</think>b</think>", [("reasoning", "a"), text("b</think>")]),
        ("<think></think>\n", "<think>a</think>", [text("<think>a</think>")]),
    ],
)
@pytest.mark.parametrize("tools", [None, TOOLS])
def test_splits_reasoning(reader, start, reply, expected, tools):
    assert reader.parts(THINKER, reply, variables={"start": start}, tools=tools) == expected


def test_reasoning_can_stay_in_the_text(reader):
    thought, rules = f"<think>\n{NOW}\n</think>", {"keeps_reasoning_in_text": True}
    assert reader.parts(THINKER, thought + NOW, tools=TOOLS, **rules) == [text(thought), DONE]
    assert reader.early(THINKER, "<thi", **rules) == [["text", None, "<thi"]]


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "deepseek-ai-DeepSeek-V3.1"])
def test_the_templates_switch_decides_where_a_reply_starts(reader, request, name):
    source = find_template(request, name)
    for thinks, kind in (True, "reasoning"), (False, "text"):
        assert reader.parts(source, "a", variables={"enable_thinking": thinks}) == [(kind, "a")]


def test_bracketed_reasoning_renders_back(reader, request):
    source = find_template(request, "mistralai-Ministral-3-14B-Reasoning-2512")
    reply = "[THINK]\na\n[/THINK]\nb"
    (_, thought), (_, said) = reader.parts(source, reply)
    history = [USER, assistant([], said, reasoning_content=thought), USER]
    assert reader.prompt(source, history).startswith(reader.prompt(source, [USER]) + reply + "</s>")
    markers = reader.ask(source, tools=TOOLS)["markers"]
    assert {"[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"} <= set(markers)
