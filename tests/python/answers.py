"""What a reply says, apart from all that may depend on the moment, the load or the cache."""

import json
from typing import Any

IDENTITIES = {"id", "item_id", "call_id", "id_slot", "created", "created_at", "completed_at"}
COSTS = {
    "cache_prompt",
    "timings",
    "context_usage",
    "prompt_tokens_details",
    "input_tokens_details",
}
ANTHROPIC_COSTS = {"input_tokens", "cache_read_input_tokens"}
PASSING = IDENTITIES | COSTS | ANTHROPIC_COSTS
FAILURE_EVENTS = {"error", "response.failed"}


class FailedError(Exception):
    """The reply is an error, or a stream that ends in one."""


def lasting_members(members: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in members if name not in PASSING}


def parse(text: str) -> Any:
    value = json.loads(text, object_pairs_hook=lasting_members)
    if isinstance(value, dict) and (value.get("error") or value.get("type") in FAILURE_EVENTS):
        raise FailedError(text)
    return value


def choice_index(event: dict[str, Any]) -> int:
    return int((event.get("choices") or [{}])[0].get("index", -1))


def answer_of(body: bytes) -> Any:
    """For a stream, its events, with each choice's together."""
    text = body.decode()
    if text.startswith(("{", "[")):
        return parse(text)
    lines = [line[6:] for line in text.split("\n") if line.startswith("data: ")]
    events = [{"end": True} if line == "[DONE]" else parse(line) for line in lines]
    return sorted((event for event in events if event.get("type") != "ping"), key=choice_index)
