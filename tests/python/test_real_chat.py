"""A real model, as a user meets it: through the official client, `brisk run` and `make run`."""

import os
import signal
import subprocess

from conftest import REAL_MODEL, ROOT
from serving import CHAT, PATIENCE, launch, serve

CAPITAL = "What is the capital of France?"


def test_openai_client_holds_a_streamed_conversation(brisk, real_model):
    messages = []
    earlier_tokens = 0
    with serve(brisk, real_model) as server:
        for question, expected in [
            (CAPITAL, "Paris"),
            ("And of Italy?", "Rome"),
            ("Which river flows through Paris?", "Seine"),
        ]:
            messages.append({"role": "user", "content": question})
            *chunks, last = server.client().chat.completions.create(
                model="any",
                messages=messages,
                temperature=0,
                max_tokens=200,
                stream=True,
                stream_options={"include_usage": True},
            )
            answer = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
            assert expected in answer
            assert "<|" not in answer
            assert chunks[-1].choices[0].finish_reason == "stop"
            assert last.usage.prompt_tokens_details.cached_tokens >= earlier_tokens
            earlier_tokens = last.usage.prompt_tokens
            messages.append({"role": "assistant", "content": answer})


def test_run_answers_a_prompt(brisk, real_model):
    command = [brisk, "run", real_model, CAPITAL, "--temp", "0", "-n", "40"]
    assert "Paris" in subprocess.check_output(command, input="", text=True, timeout=PATIENCE)


def test_make_run_serves_a_hub_model(build_dir, real_model):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    settings = [f"BUILD={build_dir}", f"MODEL={REAL_MODEL}", "PORT=0", "ARGS=--quant Q8_0 -a small"]
    with launch(["make", "run", *settings], cwd=ROOT, env=environment) as server:
        messages = [{"role": "user", "content": CAPITAL}]
        reply = server.post(CHAT, messages=messages, temperature=0, max_tokens=40)
        assert reply["model"] == "small"
        assert "Paris" in reply["choices"][0]["message"]["content"]
        os.killpg(server.process.pid, signal.SIGINT)
        server.process.wait(PATIENCE)
        assert "brisk: stopping" in server.log()


def test_make_run_ignores_bare_variables():
    environment = {"PATH": os.environ["PATH"], "MODEL": "other", "PORT": "1", "ARGS": "-v"}
    plan = subprocess.check_output(["make", "-n", "run"], cwd=ROOT, env=environment, text=True)
    expected = 'serve "HuggingFaceTB/SmolLM2-1.7B-Instruct" --port 8080 --quant Q8_0'
    assert plan.strip().endswith(expected)
