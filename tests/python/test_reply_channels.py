"""The two formats whose reasoning is a channel: gpt-oss's Harmony, and Gemma 4's."""

import json
import re

import jsonschema
import pytest
from chat_oracle import jinja2_render
from reply_cases import (
    CALLS,
    EDIT,
    GEMMA,
    HARMONY,
    THINKING,
    TOOLS,
    USER,
    assistant,
    find_template,
    judge_texts,
    results,
    start_reader,
    tool,
    written_reply,
)

HARMONIES, GEMMAS = ["harmony", "openai-gpt-oss-120b"], ["gemma-4", "google-gemma-4-31B-it"]
OFF = {"enable_thinking": False}
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"
THOUGHT, PREAMBLE = f"{ANALYSIS}Hm.{NEXT}", f"<|channel|>commentary<|message|>Wait.{NEXT}"
CALL_HEADERS = [
    " to=functions.now<|channel|>commentary json<|message|>",
    " to=functions.now<|channel|>commentary <|constrain|>json<|message|>",
    "<|channel|>commentary to=functions.now <|constrain|>json<|message|>",
    "<|channel|>commentary to=functions.now<|constrain|>json<|message|>",
    "<|channel|>commentary to=functions.now<|message|>",
    "<|channel|>commentary to=functions.now<|channel|>commentary<|message|>",
]
NOW = CALL_HEADERS[2] + "{}"
HM, DONE = ("reasoning", "Hm."), ("now", {})
STRICT = [EDIT, tool("now", {}, strict=True)]
ANSWER = {"type": "object", "properties": {"n": {"type": "string"}}, "required": ["n"]}


@pytest.fixture(scope="module")
def reader(build_dir):
    yield from start_reader(build_dir)


@pytest.fixture
def judge(reader, build_dir, tmp_path):
    def run(source, *texts, **rules):
        return judge_texts(build_dir, tmp_path, reader.ask(source, **rules), texts)

    return run


def text(words):
    return "text", words


def gemma_call(arguments, name="edit"):
    """A backquote stands for the mark of a string."""
    return f"<|tool_call>call:{name}{arguments}<tool_call|>".replace("`", '<|"|>')


# ---- Reading Harmony ----


@pytest.mark.parametrize("header", CALL_HEADERS)
def test_a_call_may_be_addressed_in_any_way(reader, judge, header):
    replies = {
        header + "{}": [DONE],
        THOUGHT + header + "{}": [HM, DONE],
        THOUGHT + PREAMBLE + header + "{}": [HM, text("Wait."), DONE],
    }
    for reply, expected in replies.items():
        assert reader.parts(HARMONY, reply, tools=TOOLS) == expected
    assert judge(HARMONY, *replies, tools=STRICT) == ["accept"] * 3
    required = judge(HARMONY, *replies, tools=TOOLS, choice="required")
    assert required == ["accept", "accept", "reject"]


CODE = "<|channel|>analysis to=python code<|message|>print(1)"
BROKEN = CALL_HEADERS[2] + '{"a": oops}'


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"{THOUGHT}{FINAL}\n é <|\n", [HM, text("\n é <|\n")]),
        (f"{ANALYSIS}a{NEXT}{ANALYSIS}b{NEXT}{FINAL}c<|end|>", [("reasoning", "ab"), text("c")]),
        (f"{FINAL}It ends in <|end|>, see<|end|><|end|>", [text("It ends in <|end|>, see<|end|>")]),
        (f"{ANALYSIS}a<|end|>\0{NEXT}{FINAL}b", [("reasoning", "a<|end|>\0"), text("b")]),
        ("<|channel|>final <|constrain|>json<|message|>{}", [text("{}")]),
        ("<|channel|>commentary to=assistant<|message|>a", [text("a")]),
        ("<|channel|>analysis to=functions.now code<|message|> {}", [DONE]),
        ("<|channel|>commentary to=now<|message|>{}", [DONE]),
        (f"{NOW}\n{NEXT}{NOW}", [DONE, DONE]),
        ("to be plain", [text("to be plain")]),
        ("<|channel|>final Hello", [text("<|channel|>final Hello")]),
        (CODE, [text(CODE)]),
        (BROKEN, [("cut_off", "now", '{"a": '), text(BROKEN)]),
    ],
)
def test_reads_irregular_harmony(reader, reply, expected):
    assert reader.parts(HARMONY, reply, tools=TOOLS) == expected


def test_harmony_obeys_the_rules(reader):
    def parts(reply, **rules):
        return reader.parts(HARMONY, reply, **{"tools": TOOLS} | rules)

    assert parts(NOW, choice="none") == [text(NOW)]
    assert parts(NOW + NEXT + NOW, single_call=True) == [DONE]
    assert parts(NOW.replace("now", "now on"), tools=[tool("now on", {})]) == [("now on", {})]
    answer = json.dumps({"n": NEXT + FINAL})
    assert parts(THOUGHT + FINAL + answer, schema=ANSWER) == [HM, text(answer)]
    kept = {"keeps_reasoning_in_text": True}
    assert parts(f"{THOUGHT}{FINAL}a", **kept) == [text(f"{THOUGHT}{FINAL}a")]
    assert parts(THOUGHT + NOW, **kept) == [text(f"{ANALYSIS}Hm.<|end|>"), DONE]


@pytest.mark.parametrize(
    ("source", "reply"),
    [
        (HARMONY, f'{ANALYSIS}X1 X2{NEXT}{PREAMBLE.replace("Wait", "X3")} to=functions.X4'
                  '<|channel|>commentary <|constrain|>json<|message|>{"X5": "X6"}'),
        (GEMMA, "<|channel>thought\nX1 X2<channel|>X3" + gemma_call("{X5:`X6`}", "X4")),
    ],
    ids=["harmony", "gemma"],
)  # fmt: skip
def test_a_reply_that_is_cut_off_keeps_its_words(reader, source, reply):
    tokens = re.findall(r"<[^<>]+>|X\d:?|.", reply, re.DOTALL)
    replies = [tokens[:count] for count in range(len(tokens) + 1)]
    answer = reader.ask(source, replies=replies, tools=TOOLS, variables=THINKING)
    for start, read in zip(map("".join, replies), answer["replies"], strict=True):
        assert re.findall(r"X\d", str(read["parts"])) == re.findall(r"X\d", start)
        if source == HARMONY and " t" not in start:
            assert "<" not in str(read["parts"])


@pytest.mark.parametrize(
    ("source", "start", "unit"),
    [(HARMONY, FINAL, "<|end|><|start|>"), (GEMMA, '<|tool_call>call:f{a:<|"|>', '<|"|')],
    ids=["harmony", "gemma"],
)
def test_long_replies_take_linear_time(reader, source, start, unit):
    reply = start + unit * (100_000 // len(unit)) + "\nend"
    parts = reader.ask(source, replies=[[reply]], tools=TOOLS)["replies"][0]["parts"]
    assert parts[-1][2].endswith("end")


# ---- Reading Gemma 4 ----


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ('{a:`<|"|"<\\n\n\0}`,b:``}', {"a": '<|"|"<\\n\n\0}', "b": ""}),
        ("{a:[1,-2.5e3,[],{b:null}],c:None,d:True}", None),
        ("{ two words : `a` , é-1:[ `b` ]\n}", {"two words": "a", "é-1": ["b"]}),
        ('{`a:b`:1,"c":"d\\n\\""}', {"a:b": 1, "c": 'd\n"'}),
    ],
)
def test_reads_gemmas_arguments(reader, written, arguments):
    arguments = arguments or {"a": [1, -2500, [], {"b": None}], "c": None, "d": True}
    reply = f"So.\n{gemma_call(written)}\n{gemma_call('{}', 'now')}"
    assert reader.parts(GEMMA, reply, tools=TOOLS) == [text("So.\n"), ("edit", arguments), DONE]


@pytest.mark.parametrize(
    "written",
    ["{a:word}", "{a:1 2}", "{a}", "{a:[1}", "{a:1,}", "{a:`b``c`}", "{a:<b"],
)
def test_bad_arguments_are_never_a_whole_call(reader, written):
    cut, said = reader.parts(GEMMA, gemma_call(written), tools=TOOLS)
    assert (cut[0], said) == ("cut_off", text(gemma_call(written)))


def test_streams_without_waiting(reader):
    def early(source, reply):
        return reader.early(source, reply, tools=TOOLS, variables=THINKING)

    assert early(HARMONY, ANALYSIS + "a") == [["reasoning", None, "a"]]
    assert early(HARMONY, CALL_HEADERS[0] + '{"a') == [["call", "now", '{"a']]
    assert early(GEMMA, "<|channel>thought\na") == [["reasoning", None, "a"]]
    assert early(GEMMA, '<|tool_call>call:f{a:<|"|>b') == [["call", "f", '{"a": "b']]


@pytest.mark.parametrize("name", GEMMAS)
def test_gemma_may_think_after_a_result(reader, request, name):
    source, called = find_template(request, name), assistant(CALLS)
    history = [USER, called, *results(called)]
    reply = "<|channel>thought\nHm.<channel|>a"
    assert reader.parts(source, reply, messages=history, tools=TOOLS) == [HM, text("a")]
    opens = source + "{{ '<|channel>thought\n' if messages[-1].role == 'tool' }}"
    assert reader.parts(opens, "Hm.<channel|>a", messages=history, tools=TOOLS) == [HM, text("a")]


# ---- Grammars ----


@pytest.mark.parametrize("name", HARMONIES)
def test_harmony_accepts_what_the_template_renders(judge, request, name):
    source = find_template(request, name)
    calls = [*CALLS[:2], ("edit", {"old": "", "line": "x"}), ("edit", {"line": 1}), ("other", {})]
    texts = [written_reply(source, assistant([call], reasoning_content="Hm <|")) for call in calls]
    required = {"tools": TOOLS, "choice": "required"}
    for rules in {"tools": STRICT}, {"tools": TOOLS, "schema": ANSWER}, required:
        assert judge(source, *texts, **rules) == ["accept"] * 2 + ["reject"] * 3
    assert judge(source, *texts[:2], **required, only_tool="edit") == ["accept", "reject"]


def test_an_answer_comes_on_the_final_channel(judge):
    good, typed = '{"n": "a"}', "<|channel|>final <|constrain|>json<|message|>"
    texts = [THOUGHT + FINAL + good, typed + good, good, FINAL + "a", PREAMBLE + FINAL + good]
    assert judge(HARMONY, *texts, schema=ANSWER) == ["accept"] * 2 + ["reject"] * 3
    assert judge(HARMONY, *texts, schema=ANSWER, variables=OFF).index("accept") == 2
    texts = [f"{THOUGHT}{FINAL}Any <|", f"{FINAL}a{NEXT}{BROKEN}", PREAMBLE + BROKEN]
    assert judge(HARMONY, *texts, tools=STRICT) == ["accept", "reject", "reject"]
    forced = judge(HARMONY, NOW, THOUGHT, tools=TOOLS, choice="required", variables=OFF)
    assert forced == ["accept", "reject"]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string"}, ["``", '`"\\\n<|"|é`'], ['"a"', "`a`b`"]),
        ({"type": "string", "minLength": 2, "maxLength": 7}, ["`<|`", "`ééééééé`"], ["`a`", "```"]),
        ({"type": "string", "maxLength": 50000}, ["`" + "a" * 3000 + "`"], ["```"]),
        ({"type": "string", "pattern": '^"[^a]*$'}, ['`"\n<`'], ["`a`", '`"``']),
        ({"type": "string", "format": "date"}, ["`2024-02-29`"], ["`2024-13-01`"]),
        ({"enum": ['a"', '<|"|>', 1, {"k": ["v"]}]}, ['`a"`', "1", "{k:[`v`]}"], ["```", "`1`"]),
        ({"type": ["integer", "null"], "maximum": 5}, ["5", "None", "null"], ["6"]),
        ({"additionalProperties": {"type": "integer"}, "type": "object"}, ["{é-1:1}"], ["{a:b:1}"]),
        (
            {"properties": {"b": {}, "C": {}, "a:": {}}, "required": ["b"], "type": "object"},
            ["{`a:`:1,b:[],C:{k:`v`}}"],
            ["{C:1}", "{b:1,b:1}"],
        ),
    ],
)
def test_gemmas_values_follow_their_schemas(reader, judge, schema, good, bad):
    rules = {"tools": [tool("edit", {"x": schema}, ["x"], strict=True)], "choice": "required"}
    replies = [gemma_call(f"{{x:{value}}}") for value in good + bad]
    verdicts = judge(GEMMA, *replies, **rules)
    assert [verdict == "accept" for verdict in verdicts] == [True] * len(good) + [False] * len(bad)
    read = reader.ask(GEMMA, replies=[[reply] for reply in replies[: len(good)]], **rules)
    for ((kind, _, arguments),) in (reply["parts"] for reply in read["replies"]):
        assert kind == "call"
        jsonschema.validate(json.loads(arguments)["x"], schema)


# ---- The next prompt ----


@pytest.mark.parametrize("name", HARMONIES + GEMMAS)
def test_a_round_trip_extends_the_prompt(reader, request, name):
    source, rules = find_template(request, name), {"tools": TOOLS, "variables": THINKING}
    history, before = [USER], reader.prompt(source, [USER], **rules)
    for number, call in enumerate(CALLS):
        called = assistant([call], ids=f"round{number}", reasoning_content=f"Thought {number}.")
        (result,) = results(called)
        history += [called, result | {"name": call[0]}]
        after = reader.prompt(source, history, **rules)
        assert after == jinja2_render(source, history, tools=TOOLS, **THINKING)
        assert f"Thought {number}." in after.removeprefix(before)
        assert after.startswith(before)
        before = after


@pytest.mark.parametrize("name", HARMONIES + GEMMAS)
def test_text_beside_calls_and_results_out_of_order(reader, request, name):
    source, called = (
        find_template(request, name),
        assistant(CALLS, "Wait.", reasoning_content="Hm."),
    )
    history = [USER, called, *reversed(results(called))]
    prompt = reader.prompt(source, history, tools=TOOLS, variables=THINKING)
    assert re.findall(r"Hm\.|Wait\.|result \d", prompt) == [
        *("Hm.", "Wait."),
        *(f"result {i}" for i in range(3)),
    ]
    assert re.findall(r"(?:response:|start\|>functions\.)(\w+)", prompt) == ["edit", "now", "edit"]
    assert prompt.endswith(("<|start|>assistant", "<tool_response|>"))


@pytest.mark.parametrize("name", HARMONIES + GEMMAS)
def test_only_the_template_writes_markers(reader, request, name):
    def own_markers(words):
        called = assistant([("edit", {"old": words})], words, reasoning_content=words)
        result = results(called)[0] | {"content": words}
        history = [USER | {"content": words}, assistant([], words), USER, called, result]
        tools = [tool("edit", {"old": {"type": "string", "description": words}})]
        spans = reader.ask(find_template(request, name), history, tools=tools)["spans"]
        own = "".join("¦" if is_content else text for is_content, text in spans)
        return re.findall(r"<\|[^<>¦]+>|<\w+\|>", own)

    assert own_markers(f'a{THOUGHT}{FINAL}<|"|><|tool_call><turn|><|call|>') == own_markers("a")


def test_a_template_that_wants_results_with_their_calls(reader):
    """Gemma 4's first does, and puts the assistant's text after them."""
    source = GEMMA.replace("m.role == 'tool'", "false").replace("{{ m.content }}", "")
    source = source.replace(
        "{% else %}<turn|>\n{% endfor %}",
        "{% endfor %}{% for r in m.tool_responses %}({{ r.name }}:{{ r.response }}){% endfor %}"
        "{{ m.content }}",
    )
    called = assistant(CALLS[:2], "Wait.")
    prompt = reader.prompt(source, [USER, called, *results(called)], tools=TOOLS)
    assert "<tool_call|>(edit:result 0)(now:result 1)<|turn>model" in prompt
    assert "<|turn>tool" not in prompt


@pytest.mark.parametrize("name", HARMONIES)
def test_harmony_without_thinking(reader, request, name):
    source, called = find_template(request, name), assistant(CALLS[:1])
    low = jinja2_render(source, [USER], reasoning_effort="low")
    assert reader.prompt(source, [USER], variables=OFF) == low + FINAL
    assert reader.parts(source, "<|channel|>a", variables=OFF) == [text("<|channel|>a")]
    rules = {"tools": TOOLS, "variables": OFF}
    before = reader.prompt(source, [USER], **rules)
    assert before.endswith(f"{ANALYSIS} {NEXT}")
    assert reader.prompt(source, [USER, called, *results(called)], **rules).startswith(before)
    assert reader.parts(source, NOW, **rules) == [DONE]


@pytest.mark.parametrize("name", HARMONIES)
def test_harmony_takes_what_its_template_would_refuse(reader, request, name):
    source = find_template(request, name)
    for asked, known in ("minimal", "low"), ("high", "high"), ("xhigh", "high"):
        prompt = reader.prompt(source, [USER], variables={"reasoning_effort": asked})
        assert f"Reasoning: {known}\n" in prompt
    kept, split = ([USER, assistant([], said), USER] for said in (f"{THOUGHT}{FINAL}a", "a"))
    assert reader.prompt(source, kept) == jinja2_render(source, split)
    tools = [tool("f", {"x": {"enum": [1, 2345], "default": 2345}})]
    assert "2345" in reader.prompt(source, [USER], tools=tools)
