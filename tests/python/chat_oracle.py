"""Jinja2 set up as transformers sets it up, and brisk's chat driver to compare with it."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}

Message = dict[str, Any]


class RefusedError(Exception):
    """The template called raise_exception."""


class GenerationTag(Extension):
    tags = {"generation"}  # noqa: RUF012 (Jinja2 declares it so)

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def refuse(message: str) -> NoReturn:
    raise RefusedError(message)


def dump_json(
    item: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        item, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@cache
def compile_template(source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = dump_json
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(source)


def jinja2_render(source: str, messages: list[Message], **variables: Any) -> str:
    defaults = {"add_generation_prompt": True, "tools": None, "documents": None}
    messages = [
        {"thinking": m["reasoning_content"], **m} if "reasoning_content" in m else m
        for m in messages
    ]
    return compile_template(source).render(defaults | SPECIAL_TOKENS | variables, messages=messages)


@dataclass
class Rendering:
    spans: list[tuple[int, str]]
    error: str | None
    field: str | None

    @property
    def text(self) -> str:
        assert self.error is None, self.error
        return "".join(text for _, text in self.spans)

    @property
    def template_text(self) -> str:
        """What could match a control token, with a bar where content was."""
        assert self.error is None, self.error
        return "".join("¦" if is_content else text for is_content, text in self.spans)


def with_text_arguments(message: Message) -> Message:
    """The message as a client sends it."""
    copy: Message = json.loads(json.dumps(message))
    for call in copy.get("tool_calls", []):
        if not isinstance(call["function"]["arguments"], str):
            call["function"]["arguments"] = dump_json(call["function"]["arguments"])
    return copy


@dataclass
class Driver:
    process: subprocess.Popen[str]

    def render(self, source: str | Path, messages: list[Message], **variables: Any) -> Rendering:
        """source is a template's text or a model's path."""
        request = {
            "model" if isinstance(source, Path) else "template": str(source),
            "special_tokens": SPECIAL_TOKENS,
            "messages": [with_text_arguments(message) for message in messages],
            "variables": [{"name": name, "json": json.dumps(v)} for name, v in variables.items()],
        }
        assert self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        return Rendering(reply.get("spans", []), reply.get("error"), reply.get("field"))


@contextmanager
def chat_driver(build_dir: Path) -> Iterator[Driver]:
    with subprocess.Popen(
        [build_dir / "tests/chat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        yield Driver(process)
    assert process.returncode == 0
