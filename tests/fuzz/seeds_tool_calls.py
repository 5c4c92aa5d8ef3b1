"""Calls as each format's template renders them, alone and among reasoning and text."""

import json
from collections.abc import Iterator
from pathlib import Path

from reply_cases import CALLS, OWN, TOOLS, assistant, tool, written_reply

# In the order of the target's tables.
FORMATS = ["hermes", *OWN]
THOUGHTS = [
    "",
    "<think>\nHm\n</think>\n\n",
    "Hm</think>",
    "So ",
    "[THINK]Hm[/THINK]",
    "<|channel>thought\nHm<channel|>",
]
ANALYSIS = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>Yes é<|end|>"
REQUIRES = 1
VALUES = {"old": {"type": ["string", "null"], "maxLength": 9}, "n": {"enum": [1], "default": 1}}
STRICT = [tool("now", VALUES, strict=True)]


def join(settings: list[int], reply: str, stops: str = "", tools: object = None) -> bytes:
    sections = [reply, stops, json.dumps(tools, separators=(",", ":")) if tools else ""]
    return bytes([*settings, 0]) + "\n--\n".join(sections).encode()


def seeds(scratch: Path) -> Iterator[bytes]:
    for index, name in enumerate(FORMATS):
        long, short = (written_reply(OWN[name], assistant([call])) for call in CALLS[:2])
        for options in (0, REQUIRES):
            yield join([index, 0, options], long, tools=TOOLS)
        yield join([index, 0, 0], short, tools=STRICT)
        for ending, thought in enumerate(THOUGHTS):
            start = ANALYSIS if name == "harmony" else thought
            yield join([index, ending, 1 << ending], start + short + short)
        yield join([index, 0, 0], f"ababac é {short}", "abac\né!\nnow")
    yield join([FORMATS.index("harmony"), 0, 0], ANALYSIS + FINAL)
