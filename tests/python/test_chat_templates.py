"""Conversations through chat templates: real ones against Jinja2, and how they are reshaped."""

import json
import shutil

import gguf
import pytest
from chat_oracle import RefusedError, chat_driver, jinja2_render

# Every text of the conversations below holds it, so that a lost mark shows.
TYPED = "<|§|>"


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(number, arguments):
    function = {"name": "get_weather", "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, content):
    return say("tool", content, name="get_weather", tool_call_id=f"call0000{number}")


PROPERTIES = {
    "city": {"type": "string", "description": f'Città "quoted"\n{TYPED}'},
    "unit": {"type": "string", "enum": ["°C", TYPED], "default": "°C", "description": "Unit"},
    "days": {"type": "array", "items": {"type": "integer"}, "description": "Days"},
    "area": {
        "type": "object",
        "description": "Area",
        "properties": {TYPED: {"type": "number", "minimum": 0.5, "nullable": True}},
        "required": [TYPED],
    },
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"天気 {TYPED}",
            "parameters": {"type": "object", "properties": properties, "required": required},
        },
    }
    for name, properties, required in [("get_weather", PROPERTIES, ["city"]), ("now", {}, [])]
]
ARGUMENTS = {"city": f" Zürich\n{TYPED}", "days": [1, 2], "area": {TYPED: 1e-5, "on": True}}
SYSTEM = say("system", f"Be brief. {TYPED}")
USER = say("user", f"  Grüße, 世界 🙂 {TYPED}\n")
REPLY = say("assistant", f"Привет {TYPED} ")
CALL = say("assistant", "", tool_calls=[call(1, ARGUMENTS)])
TWO_CALLS = say("assistant", TYPED, tool_calls=[call(1, ARGUMENTS), call(2, {})])
RESULT = result(1, f'{{"temp": "21°{TYPED}"}}')
THOUGHT = {"reasoning_content": f"\nHm… {TYPED}\n"}
CONVERSATIONS = [
    [USER],
    [SYSTEM, USER],
    [SYSTEM, USER, REPLY, USER],
    [USER, USER],
    [USER, REPLY],
    [say("user", "")],
    [USER, REPLY | THOUGHT, USER],
    [USER, say("assistant", f"<think>\n{TYPED}\n</think>\n\nYes {TYPED}"), USER],
    [USER, CALL, RESULT],
    [USER, CALL | THOUGHT, RESULT],
    [SYSTEM, USER, TWO_CALLS, RESULT, result(2, TYPED), REPLY, USER],
]
VARIABLES = [
    {},
    {"tools": TOOLS},
    {"tools": TOOLS, "enable_thinking": False},
    {"enable_thinking": True, "add_generation_prompt": False},
]


@pytest.fixture(scope="module")
def driver(build_dir):
    with chat_driver(build_dir) as running:
        yield running


@pytest.fixture(scope="module")
def real_templates(outside_data):
    paths = sorted((outside_data / "chat-templates").glob("*.jinja"))
    assert paths
    return {path.stem: path.read_text(encoding="utf-8") for path in paths}


def as_template_expects(name, messages):
    if name == "google-gemma-2-2b-it" and messages[0] is SYSTEM:
        return [say("user", SYSTEM["content"] + "\n\n" + messages[1]["content"]), *messages[2:]]
    return messages


def test_real_templates_render_as_jinja2(driver, real_templates):
    for name, source in real_templates.items():
        rendered_count = 0
        for messages in CONVERSATIONS:
            for variables in VARIABLES:
                got = driver.render(source, messages, **variables)
                try:
                    text = jinja2_render(source, as_template_expects(name, messages), **variables)
                except RefusedError as refusal:
                    assert got.error == f"chat template: {refusal}", name  # noqa: PT017
                except Exception:
                    assert got.field == "messages", name
                else:
                    assert got.text == text, name
                    assert "§" not in got.template_text, name
                    rendered_count += 1
        assert rendered_count >= len(CONVERSATIONS), name


def test_real_templates_keep_every_instruction(driver, real_templates):
    words = ["first rule", "second rule", "question", "answer", "third rule", "follow-up"]
    roles = ["system", "developer", "user", "assistant", "developer", "user"]
    for name, source in real_templates.items():
        text = driver.render(source, list(map(say, roles, words)), tools=TOOLS).text
        assert all(word in text for word in words), name
        if name != "deepseek-ai-DeepSeek-V3.1":  # which itself gathers them at the top
            assert text.index("answer") < text.index("third rule"), name


def test_real_templates_show_broken_arguments(driver, real_templates):
    def history(arguments):
        return [USER, say("assistant", None, tool_calls=[call(1, arguments)]), RESULT]

    for name, source in real_templates.items():
        whole = driver.render(source, history('{"a": "cut_off"}'), tools=TOOLS)
        broken = driver.render(source, history('{"a": "cut_off'), tools=TOOLS)
        assert broken.error == whole.error, name
        assert whole.error or ("cut_off" in broken.text) == ("cut_off" in whole.text), name


def test_real_templates_take_long_chats(driver, real_templates):
    messages = [say("user", "Well?"), say("assistant", "Quite.")] * 5000 + [USER]
    for name, source in real_templates.items():
        assert driver.render(source, messages, tools=TOOLS).text.count("Quite.") == 5000, name


def test_real_templates_take_many_tools(driver, real_templates):
    function = TOOLS[0]["function"]
    tools = [TOOLS[0] | {"function": function | {"name": f"tool{i}"}} for i in range(300)]
    for name, source in real_templates.items():
        few, many = (driver.render(source, [USER], tools=tools[:n]).text for n in (1, 300))
        assert ("tool299" in many) == ("tool0" in few), name


def each_message(check=""):
    return (
        "{% for m in messages %}{% if " + (check or "false") + " %}{{ raise_exception('no') }}"
        "{% endif %}[{{ m.role }} {{ m.content | replace('\n\n', '+') }}]{% endfor %}"
    )


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("", "[system a][system b][user c][assistant d][system e][user f][system g]"),
        (
            "m.role not in ['system', 'developer', 'user', 'assistant']",
            "[system a][developer b][user c][assistant d][developer e][user f][system g]",
        ),
        ("m.role == 'system' and not loop.first", "[system a+b][user c][assistant d][user e+f+g]"),
        ("m.role == 'system'", "[user a+b+c][assistant d][user e+f+g]"),
    ],
)
def test_instructions_are_reshaped_only_as_needed(driver, check, expected):
    roles = ["system", "developer", "user", "assistant", "developer", "user", "system"]
    assert driver.render(each_message(check), list(map(say, roles, "abcdefg"))).text == expected


@pytest.mark.parametrize(
    ("shown", "whole", "broken"),
    [
        ("arguments | tojson", '{"a": 1}', '"{\\"a\\":"'),
        ("arguments | items | list", "[('a', 1)]", "[('arguments', '{\"a\":')]"),
        ("'' + arguments", '{"a":1}', '{"a":'),
        ("arguments if m.content is none", "{'a': 1}", '{"a":'),
    ],
)
def test_calls_take_the_shape_that_the_template_wants(driver, shown, whole, broken):
    source = (
        "{% for m in messages %}{% for call in m.tool_calls %}"
        "{% set arguments = call.function.arguments %}{{ " + shown + " }}{% endfor %}{% endfor %}"
    )
    for content in [{}, {"content": None}, {"content": ""}]:
        for arguments, expected in [('{"a":1}', whole), ('{"a":', broken)]:
            message = {"role": "assistant", "tool_calls": [call(1, arguments)], **content}
            assert driver.render(source, [USER, message]).text == expected


def test_a_refusal_carries_the_templates_message(driver):
    got = driver.render("{{ raise_exception('Roles must alternate') }}", [USER])
    assert (got.error, got.field) == ("chat template: Roles must alternate", "messages")


NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "named"}]
CHATML = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("configured", "files", "usual", "with_tools"),
    [
        (None, {}, CHATML, CHATML),
        ("{{ eos_token }}{{ pad_token }}", {}, "<|im_end|><pad>", "<|im_end|><pad>"),
        (NAMED, {}, "named", "tools"),
        ("config", {"chat_template.json": '{"chat_template": "json"}'}, "json", "json"),
        ("config", {"chat_template.jinja": "file\n"}, "file", "file"),
        ("config", {"additional_chat_templates/tool_use.jinja": "tools"}, "config", "tools"),
    ],
)
def test_finds_a_folders_template(
    driver, real_model, tmp_path, configured, files, usual, with_tools
):
    for name in ["config.json", "tokenizer.json"]:
        shutil.copy(real_model / name, tmp_path)
    (tmp_path / "model.safetensors").symlink_to(real_model / "model.safetensors")
    config = {"chat_template": configured, "eos_token": "<|im_end|>"}
    config["pad_token"] = {"content": "<pad>"}
    for name, text in (files | {"tokenizer_config.json": json.dumps(config)}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert driver.render(tmp_path, [say("user", "Hi")]).text == usual
    assert driver.render(tmp_path, [say("user", "Hi")], tools=TOOLS).text == with_tools


def test_finds_a_ggufs_templates(driver, tmp_path):
    path = tmp_path / "vocabulary.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<bos>", "<eos>"] + [f"<0x{byte:02X}>" for byte in range(256)])
    writer.add_token_types([2, 3, 3] + [6] * 256)
    writer.add_token_scores([0.0] * 259)
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    usual = {"name": "default", "template": "{{ bos_token + eos_token + unk_token }}"}
    writer.add_chat_template([usual, NAMED[0]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert driver.render(path, [USER]).template_text == "<bos><eos><unk>"
    assert driver.render(path, [USER], tools=TOOLS).text == "tools"
