"""The language tests' templates, and a chat template for each format of tool calls."""

import importlib
import json
from collections.abc import Iterator
from pathlib import Path

from reply_cases import OWN, PLAIN, TOOLS

CHAT = """sBe brief
dVery
u世界
p
+ and more
aLet me see
r<|channel|>final<|message|>
c{"query": ["世", 1.5]}
C{"cut
tFound
i1
tAlso
nfind
uThanks
sLater
a<|channel|>analysis<|message|>Hm<|end|>
uBye"""
PARTS = (
    "{% for m in messages %}{% for p in m.content %}"
    "{{ '<image>' if p.type == 'image' else p.text }}{{ '[THINK]' ~ p.thinking }}"
    "{% endfor %}{% endfor %}"
)


def join(source: str, variables: object, chat: str = "") -> bytes:
    return "\n--\n".join([source, json.dumps(variables, ensure_ascii=False), chat]).encode()


def seeds(scratch: Path) -> Iterator[bytes]:
    cases = importlib.import_module("test_jinja")
    expressions = ["{{ " + line + " }}" for line in cases.EXPRESSIONS]
    for source in expressions + cases.TEMPLATES + cases.FAILURES:
        yield join(source, {name: v for name, v in cases.VARIABLES.items() if name in source})
    yield join("{{ 'é '.rstrip(), 'aé'[-1], [1].copy() }}", {})
    for source in [*OWN.values(), PLAIN, PARTS]:
        yield join(source, {"tools": TOOLS[1:]}, CHAT)
