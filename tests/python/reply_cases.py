"""Small templates in each syntax of tool calls, and the driver that reads their replies."""

import json
import random
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from chat_oracle import SPECIAL_TOKENS, Message, jinja2_render, with_text_arguments

Call = tuple[str, Any]
Json = dict[str, Any]


def template(
    call: str, *, first: str = "", between: str = "", last: str = "", opening: str = "<a>"
) -> str:
    """`call` is Jinja that sees the function as f."""
    return (
        "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}"
        "{% if m.role == 'assistant' %}" + opening + "{{ m.content }}"
        "{% for c in m.tool_calls or [] %}{% set f = c.function %}"
        "{{ '" + first + "' if loop.first else '" + between + "' }}" + call
        + "{{ '" + last + "' if loop.last }}{% endfor %}</s>"
        "{% else %}<{{ m.role }}>{{ m.tool_call_id }}:{{ m.content }}</s>{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}" + opening + "{% endif %}"
    )  # fmt: skip


def json_call(key: str, extra: str = "") -> str:
    return '{"name": "{{ f.name }}", "' + key + '": {{ f.arguments | tojson }}' + extra + "}"


INSIST = "{{ raise_exception('nine') if c.id | length != 9 }}"
XML_CALL = (
    "<tool_call>\n<function={{ f.name }}>\n{% for k, v in f.arguments | items %}"
    "<parameter={{ k }}>\n{{ v | tojson if v is iterable and v is not string else v }}\n"
    "</parameter>\n{% endfor %}</function>\n</tool_call>"
)
OWN = {
    "hermes": template(f"<tool_call>\n{json_call('arguments')}\n</tool_call>", between="\n"),
    "qwen-xml": template(XML_CALL, between="\n"),
    "llama-3": template(
        json_call("parameters") + "{{ raise_exception('one') if loop.length > 1 }}",
        opening="<|end_header_id|>\n\n",
    ),
    "mistral-list": template(
        INSIST + json_call("arguments", ', "id": "{{ c.id }}"'),
        first="[TOOL_CALLS][",
        between=", ",
        last="]",
    ),
    "mistral-id": template(
        INSIST + "[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}"
    ),
    "mistral": template("[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}"),
}
GEMMA = (
    "{% macro show(v) %}{% if v is string %}<|\"|>{{ v }}<|\"|>{% elif v is mapping %}{{ '{' }}"
    "{% for k, x in v | dictsort %}{{ k }}:{{ show(x) }}{{ ',' if not loop.last }}{% endfor %}}"
    "{% elif v is iterable %}[{% for x in v %}{{ show(x) }}{{ ',' if not loop.last }}{% endfor %}]"
    "{% else %}{{ v | lower if v is boolean else v }}{% endif %}{% endmacro %}"
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}"
    "{% if m.role == 'tool' %}<|tool_response>response:{{ m.name }}"
    "{{ show({'value': m.content}) }}<tool_response|>"
    "{% else %}{% if loop.first or loop.previtem.role != 'tool' or m.role == 'user' %}"
    "<|turn>{{ m.role | replace('assistant', 'model') }}\n{% endif %}"
    "{% if m.reasoning_content and m.tool_calls %}"
    "<|channel>thought\n{{ m.reasoning_content }}\n<channel|>{% endif %}{{ m.content }}"
    "{% for c in m.tool_calls or [] %}"
    "<|tool_call>call:{{ c.function.name }}{{ show(c.function.arguments) }}<tool_call|>"
    "{% else %}<turn|>\n{% endfor %}{% endif %}{% endfor %}"
    "{% if add_generation_prompt and messages[-1].role != 'tool' %}<|turn>model\n"
    "{{ '<|channel>thought\n<channel|>' if not enable_thinking }}{% endif %}"
)
HARMONY = (
    "<|start|>system<|message|>Reasoning: {{ reasoning_effort or 'medium' }}\n"
    "{% if tools %}{{ tools | tojson }}{% endif %}<|end|>{% for m in messages %}"
    "{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
    "{{ raise_exception('not both') if m.content and m.thinking }}{% if m.thinking %}"
    "<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}<|end|>{% endif %}"
    "<|start|>assistant to=functions.{{ f.name }}<|channel|>commentary json<|message|>"
    "{{ f.arguments | tojson }}<|call|>"
    "{% elif m.role == 'tool' %}<|start|>functions.{{ loop.previtem.tool_calls[0].function.name }}"
    " to=assistant<|channel|>commentary<|message|>{{ m.content | tojson }}<|end|>"
    "{% else %}<|start|>{{ m.role }}{{ '<|channel|>final' if m.role == 'assistant' }}"
    "<|message|>{{ m.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
OWN |= {"gemma-4": GEMMA, "harmony": HARMONY}
PLAIN = (
    "{% for m in messages if m.role != 'system' %}"
    "{{ raise_exception('alternate') if m.role != loop.cycle('user', 'assistant') }}"
    "<{{ m.role }}>{{ m.content }}</s>{% endfor %}<assistant>"
)
REAL = {
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "hermes",
    "Qwen-Qwen2.5-7B-Instruct": "hermes",
    "Qwen-Qwen3-0.6B": "hermes",
    "Qwen3-Coder": "qwen-xml",
    "Qwen3.5-4B": "qwen-xml",
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": "qwen-xml",
    "meta-llama-Llama-3.1-8B-Instruct": "llama-3",
    "meta-llama-Llama-3.2-3B-Instruct": "llama-3",
    "mistralai-Mistral-Nemo-Instruct-2407": "mistral-list",
    "Mistral-Small-3.2-24B-Instruct-2506": "mistral-id",
    "mistralai-Ministral-3-14B-Reasoning-2512": "mistral",
    "google-gemma-4-31B-it": "gemma-4",
    "openai-gpt-oss-120b": "harmony",
}
THINKING = {"enable_thinking": True}


def find_template(request: pytest.FixtureRequest, name: str) -> str:
    if name in OWN:
        return OWN[name]
    folder: Path = request.getfixturevalue("outside_data")
    return (folder / f"chat-templates/{name}.jinja").read_text()


def tool(
    name: str,
    properties: Json,
    required: Sequence[str] = (),
    definitions: Json | None = None,
    **fields: Any,
) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    parameters |= {"$defs": definitions} if definitions else {}
    function = {"name": name, "description": f"Does {name}.", "parameters": parameters}
    return {"type": "function", "function": function | fields}


EDIT = tool(
    "edit",
    {
        "old": {"type": "string"},
        "code": {"type": "string"},
        "line": {"type": "integer"},
        "scale": {"type": "number"},
        "force": {"type": "boolean"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "mode": {"$ref": "#/$defs/mode"},
        "extra": {"type": "object", "properties": {"tags": {"items": {"type": "string"}}}},
    },
    ["old"],
    {"mode": {"enum": ["1", "true"]}},
)
TOOLS = [EDIT, tool("now", {})]
ARGUMENTS = {
    "old": '  x\n"é😀\\</tool_call>[TOOL_CALLS]}\n',
    "code": "007",
    "line": 12,
    "scale": -0.5,
    "force": True,
    "note": None,
    "mode": "true",
    "extra": {"tags": ["</parameter></function>", "]"]},
}
CALLS: list[Call] = [
    ("edit", ARGUMENTS),
    ("now", {}),
    ("edit", {"old": "", "note": "a note that is long"}),
]
USER = {"role": "user", "content": "Go"}


def assistant(
    calls: Sequence[Call], content: str = "", ids: str = "call0000", **fields: Any
) -> Message:
    made = [
        {"id": f"{ids}{i}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for i, (name, arguments) in enumerate(calls)
    ]
    return (
        {"role": "assistant", "content": content} | ({"tool_calls": made} if made else {}) | fields
    )


def results(message: Message) -> list[Message]:
    return [
        {"role": "tool", "tool_call_id": call["id"], "content": f"result {i}"}
        for i, call in enumerate(message["tool_calls"])
    ]


def written_reply(source: str, message: Message, **variables: Any) -> str:
    """What a model must write for Jinja2 to render this message."""
    variables |= {"tools": TOOLS} | THINKING
    prompt = jinja2_render(source, [USER], **variables)
    whole = jinja2_render(source, [USER, message], add_generation_prompt=False, **variables)
    assert whole.startswith(prompt)
    reply = whole.removeprefix(prompt).rstrip("\n")
    for end in "</s>", "<|im_end|>", "<|eot_id|>", "<|call|>", "<|tool_response>":
        reply = reply.removesuffix(end)
    return reply


def splittings(text: str) -> Iterator[list[str]]:
    yield [text]
    yield list(text)
    for cut in range(1, len(text)):
        yield [text[:cut], text[cut:]]
    for seed in range(5):
        cuts = sorted(random.Random(seed).choices(range(len(text) + 1), k=len(text) // 4))
        yield [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def plain_part(kind: str, name: str | None, text: str) -> tuple[Any, ...]:
    if kind == "call":
        return name, json.loads(text)
    return (kind, name, text) if name else (kind, text)


@dataclass
class Reader:
    process: subprocess.Popen[str]

    def ask(
        self,
        source: str,
        messages: Sequence[Message] = (USER,),
        replies: Iterable[list[str]] = (),
        variables: Json | None = None,
        **rules: Any,
    ) -> Any:
        request = {
            "template": source,
            "special_tokens": SPECIAL_TOKENS,
            "messages": [with_text_arguments(message) for message in messages],
            "variables": [{"name": k, "json": json.dumps(v)} for k, v in (variables or {}).items()],
            "rules": rules,
            "replies": list(replies),
        }
        assert self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def prompt(self, source: str, messages: Sequence[Message], **rules: Any) -> str:
        answer = self.ask(source, messages, **rules)
        assert "error" not in answer, answer
        return "".join(text for _, text in answer["spans"])

    def parts(self, source: str, text: str, **rules: Any) -> list[tuple[Any, ...]]:
        """The same however it is split. A whole call is (name, arguments)."""
        first, *others = self.ask(source, replies=splittings(text), **rules)["replies"]
        assert all(other == first for other in others)
        return [plain_part(*part) for part in first["parts"]]

    def early(self, source: str, text: str, **rules: Any) -> Any:
        """The parts before the reply has ended."""
        return self.ask(source, replies=[[text]], **rules)["replies"][0]["early"]


def judge_texts(build_dir: Path, folder: Path, answer: Any, texts: Iterable[str]) -> list[str]:
    """Says accept, prefix or reject of each text, by the grammar in the driver's answer."""
    assert answer.get("grammar"), answer
    path = folder / "reply.gbnf"
    path.write_text(answer["grammar"])
    lines = "".join(json.dumps(text) + "\n" for text in texts)
    command = [build_dir / "tests/grammar", path]
    return subprocess.check_output(command, input=lines, text=True).split()


def start_reader(build_dir: Path) -> Iterator[Reader]:
    with subprocess.Popen(
        [build_dir / "tests/reply"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        yield Reader(process)
    assert process.returncode == 0
