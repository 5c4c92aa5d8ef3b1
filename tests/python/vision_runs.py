"""Showing images to a model, through the test driver or a server."""

import base64
import io
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from model_runs import logit_error
from serving import CHAT as CHAT_PATH
from tiny_vision import CHAT, Size, make_image

Json = dict[str, Any]
# In standard deviations of a row. Keys and values are rounded to F16, as in the language model.
TOLERANCE = 1e-2


def run_driver(
    build_dir: Path,
    scratch: Path,
    model: Path,
    chat: Sequence[tuple[Any, ...]] = CHAT,
    kernels: str = "auto",
) -> SimpleNamespace:
    parts = []
    for role, *items in chat:
        parts.append(f":{role}")
        for item in items:
            if not isinstance(item, str):
                make_image(item).save(path := scratch / f"{item}.png")
            parts.append(item if isinstance(item, str) else f"@{path}")
    command = [str(build_dir / "tests/vision"), kernels, str(model), *parts]
    done = subprocess.run(command, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr
    words = np.frombuffer(done.stdout, np.int32)
    tokens = np.maximum(words[1 : 1 + words[0]], -1)
    return SimpleNamespace(
        tokens=tokens,
        rows=words[1 + words[0] : -40].view(np.float32).reshape((tokens < 0).sum(), -1),
        top=words[-40:-20],
        logprobs=words[-20:].view(np.float32),
        log=done.stderr.decode(),
    )


def recorded_error(
    recorded: Mapping[str, Any], row_step: int, seen: SimpleNamespace, name: str
) -> float:
    assert seen.tokens.tolist() == recorded[f"{name}/tokens"].tolist()
    logprobs = recorded[f"{name}/logprobs"]
    return max(
        logit_error(seen.rows[::row_step], recorded[f"{name}/rows"]),
        float(np.abs(seen.logprobs - logprobs[seen.top]).max() / logprobs.std()),
    )


def start(brisk: Path, model: Path, *flags: str | Path) -> subprocess.CompletedProcess[str]:
    command: list[str | Path] = [brisk, "run", model, "-n", "1", "-v", *flags, "Hi"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def image_part(data: bytes) -> Json:
    return {"type": "image_url", "image_url": {"url": base64.b64encode(data).decode()}}


def picture(seed: int, size: Size = (64, 64), **saving: Any) -> Json:
    make_image(size, seed).save(file := io.BytesIO(), "PNG", **saving)
    return image_part(file.getvalue())


def user(*parts: str | Json) -> Json:
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": "user", "content": content}


def ask(server: Any, *messages: Json, **settings: Any) -> Any:
    settings = {"max_tokens": 4, "temperature": 0, "logprobs": True, "ignore_eos": True} | settings
    reply = server.post(CHAT_PATH, messages=list(messages), **settings)
    details = reply["usage"]["prompt_tokens_details"]
    return reply["timings"] | details | {"logprobs": reply["choices"][0]["logprobs"]}
