"""What the tests of the Responses and Anthropic dialects share."""

import base64
import io
import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from PIL import Image
from serving import CHAT, Server
from tiling_cases import noise

# Small and bounded, so that a model with random weights finishes it.
WEATHER = {
    "type": "object",
    "properties": {
        "city": {"enum": ["Paris", "Zürich"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
CHAT_TOOL = {
    "type": "function",
    "function": {"name": "weather", "description": "Forecasts", "parameters": WEATHER},
}

# Unless thinking is off, the reply starts inside it.
THINKING_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}"
    "{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is not false %}<think>{% endif %}{% endif %}"
)


def chat_call(identifier: str, arguments: str, name: str = "weather") -> dict[str, Any]:
    function = {"name": name, "arguments": arguments}
    return {"id": identifier, "type": "function", "function": function}


def script(text: str) -> dict[str, Any]:
    """The fields that make any model say this."""
    return {"grammar": f"root ::= {json.dumps(text, ensure_ascii=False)}"}


def spoken_call(name: str, **arguments: Any) -> str:
    """A call as a model writes it when its template has no format of its own."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def cache_chat(server: Server, salt: str, messages: list[Any], **fields: Any) -> int:
    """The prompt's length. Only the same prompt can then reuse all but one of that many tokens."""
    reply = server.post(CHAT, messages=messages, max_tokens=1, cache_salt=salt, **fields)
    return int(reply["usage"]["prompt_tokens"])


def png() -> str:
    file = io.BytesIO()
    Image.fromarray(noise((40, 30))).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def named_events(server: Server, path: str, **body: Any) -> Iterator[Any]:
    """Checks that each event's name is its type."""
    with closing(server.send(path, body | {"stream": True})) as connection:
        response = connection.getresponse()
        assert response.status == 200, response.read()
        for line in response:
            if line.startswith(b"event: "):
                data = response.readline().decode()
                assert len(data.splitlines()) == 1
                event = json.loads(data.removeprefix("data: "))
                assert line.decode() == f"event: {event['type']}\n"
                yield event
            else:
                assert line in (b"\n", b": keep-alive\n")
