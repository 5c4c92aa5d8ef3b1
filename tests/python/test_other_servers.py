"""Command lines, variables, config files and routes made for llama-cpp-python and llama-server."""

import base64
import json
import os
import shutil
import subprocess

import pytest
from serving import CHAT, COMPLETIONS, HELLO, PATIENCE, launch, serve
from tiny_models import write_gguf
from tiny_text import encode
from tiny_vision import make_image


@pytest.fixture
def fails(brisk):
    def run(*arguments, **variables):
        command = [brisk, *map(str, arguments)]
        done = subprocess.run(
            command,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode != 0
        return done.stderr

    return run


@pytest.fixture(scope="module")
def server(brisk, tmp_path_factory):
    metadata = {"tokenizer.ggml.bos_token_id": 0, "tokenizer.ggml.add_bos_token": True}
    model = write_gguf(tmp_path_factory.mktemp("bos") / "bos.gguf", metadata=metadata)
    flags = """--model_alias mine --n_ctx 192 --n_threads -1 --n_gpu_layers -1
        --cache true --verbose false --use_mlock 1 --embedding false --rope_freq_base 0.0
        --tensor_split 0.5 0.5 --n_batch 8 -fa auto -np 4 --jinja --no-mmproj
        --temp 2 --top-k 3 --seed 7 --n-predict 5"""
    with serve(brisk, model, *flags.split()) as running:
        yield running


def served(server, headers=None):
    entry = server.ask("/v1/models", headers=headers)[1]["data"][0]
    return entry["id"], entry["max_model_len"]


def test_flags_take_effect_or_get_a_note(server):
    assert served(server) == ("mine", 192)
    notes = [line for line in server.log().splitlines() if "changes nothing" in line]
    flags = ["--cache", "--use-mlock", "--tensor-split", "--n-batch", "-fa", "-np", "--jinja"]
    assert len(notes) == len(flags)
    assert all(f"{flag} changes nothing: " in note for flag, note in zip(flags, notes, strict=True))


def test_cache_types_by_number(brisk, tiny_model):
    def scores(*flags):
        with serve(brisk, tiny_model, *flags) as server:
            reply = server.post(COMPLETIONS, prompt="a b", max_tokens=2, logprobs=1, seed=1)
            return reply["choices"][0]["logprobs"]

    assert scores("--type_k", 8, "--type_v", 1) == scores("-ctk", "q8_0") != scores()


@pytest.mark.parametrize(
    ("flags", "drafts"),
    [
        ("--spec lookup --draft_model prompt-lookup-decoding --step-budget 50", True),
        ("--spec off", False),
        ("--draft-max 0", False),
    ],
)
def test_flags_of_speculation(brisk, tiny_model, flags, drafts):
    with serve(brisk, tiny_model, *flags.split()) as server:
        reply = server.post(COMPLETIONS, prompt=[70] * 20, max_tokens=60, logit_bias={"70": 100})
    assert (reply["timings"]["draft_n"] > 0) == drafts


def test_bad_flags_of_speculation_are_named(fails, tiny_model):
    assert "--spec takes auto or off" in fails("serve", "m", "--spec", "eagle")
    assert "--draft-max N limits" in fails("serve", "m", "--draft", 16)
    assert "absent.gguf" in fails("run", tiny_model, "-md", "absent.gguf", "Hi")
    assert "give them to the server" in fails("bench", "--url", "127.0.0.1:1", "--spec", "off")


def test_sampling_flags_are_defaults_for_requests(server):
    preset = server.post("/completion", prompt="a", ignore_eos=True)
    settings = preset["generation_settings"]
    assert (settings["temperature"], settings["top_k"], settings["seed"]) == (2, 3, 7)
    assert preset["tokens_predicted"] == 5
    own = server.post("/completion", prompt="a", ignore_eos=True, n_predict=9, top_k=1)
    assert (own["tokens_predicted"], own["generation_settings"]["top_k"]) == (9, 1)


def test_a_body_with_no_model_and_trailing_commas(server):
    status, reply = server.ask(CHAT, '{"messages": [{"role": "user", "content": "Hello",},],}')
    assert (status, reply["model"]) == (200, "mine")
    assert reply["choices"] == server.post(CHAT, model="any", messages=HELLO)["choices"]


def test_extras(server):
    text = " naïve<|im_end|> the"
    tokens = server.post("/extras/tokenize", input=text)["tokens"]
    assert tokens == [0, *encode(text)]
    assert server.post("/extras/tokenize/count", input=text) == {"count": len(tokens)}
    assert server.post("/extras/detokenize", tokens=tokens) == {"text": " naïve the"}
    assert server.post("/extras/detokenize", tokens=[]) == {"text": ""}
    copilot = server.post("/v1/engines/copilot-codex/completions", prompt="a")
    assert copilot["choices"] == server.post(COMPLETIONS, prompt="a")["choices"]


def test_logit_bias_by_text(server):
    fields = {"prompt": "a", "logit_bias_type": "tokens", "temperature": 0}
    assert (
        server.post(COMPLETIONS, logit_bias={"7": 100}, **fields)["choices"][0]["text"] == "77777"
    )
    ended = server.post(COMPLETIONS, logit_bias={"<|im_end|>": 100}, **fields)["choices"][0]
    assert (ended["text"], ended["finish_reason"]) == ("", "stop")


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/extras/tokenize", {}, "input"),
        ("/extras/tokenize/count", {"input": [1]}, "input"),
        ("/extras/detokenize", {"tokens": [1, 1 << 20]}, "tokens[1]"),
        (COMPLETIONS, {"prompt": "a", "logit_bias_type": "words"}, "logit_bias_type"),
        (COMPLETIONS, {"prompt": "a", "speculative.n_max": -2}, "speculative.n_max"),
        (COMPLETIONS, {"prompt": "a", "mirostat_mode": 2}, "mirostat_mode"),
    ],
)
def test_bad_fields_are_named(server, path, body, param):
    status, reply = server.ask(path, body)
    assert (status, reply["error"]["param"]) == (400, param)


def test_flags_beat_the_config_file_which_beats_variables(brisk, tiny_model, tmp_path):
    config = tmp_path / "config.json"
    entry = {"model": str(tiny_model), "model_alias": "file", "n_ctx": 64, "offload_kqv": True}
    unset = {"lora_path": None, "kv_overrides": [], "rope_freq_base": 0.0, "embedding": False}
    config.write_text(
        json.dumps({"port": 0.0, "root_path": "", "models": [entry | unset]}), "utf-16"
    )
    variables = {
        "CONFIG_FILE": str(config),
        "LLAMA_API_KEY": "secret",
        "LLAMA_ARG_ALIAS": "variable",
        "N_CTX": "not read",
        "N_THREADS": "",
        "CHAT_FORMAT": "vicuna",
        "LLAMA_ARG_THREDS": "1",
    } | dict.fromkeys(["HOST", "PORT", "MODEL"], "not read")
    with launch([brisk, "serve", "-c", 128], env=os.environ | variables) as server:
        key = {"Authorization": "Bearer secret"}
        assert server.ask("/v1/models")[0] == 401
        assert served(server, key) == ("file", 128)
        prompt = server.ask("/apply-template", {"messages": HELLO}, key)[1]["prompt"]
        assert prompt.endswith("USER: Hello ASSISTANT:")
        assert "from the environment: LLAMA_API_KEY, CHAT_FORMAT\n" in server.log()
        assert "did you mean LLAMA_ARG_THREADS?" in server.log()
        assert "secret" not in server.log()


def test_bad_variables_are_named(fails):
    assert "N_CTX takes a whole number" in fails("serve", "m", N_CTX="4k")
    assert "LORA_BASE is not supported" in fails("serve", "m", LORA_BASE="a.gguf")
    assert "LLAMA_API_KEY needs a value" in fails("serve", "m", LLAMA_API_KEY="")
    assert "needs a MODEL" in fails("run", LLAMA_ARG_MODEL="m")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "port: 1", "YAML is not read"),
        ("c.json", '{\n"port": 1\n"host": "h"}', "on line 3"),
        ("c.json", "{} {}", "not valid JSON"),
        ("c.json", '{"models": [{"model": "a"}, {"model": "b"}]}', "it lists 2 models"),
        ("c.json", '{"models": [{"n_cxt": 1}]}', "did you mean --n-ctx?"),
        ("c.json", '{"api_key": []}', "api_key takes a text"),
    ],
)
def test_bad_config_files_are_named(fails, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    errors = fails("serve", "--config_file", tmp_path / name)
    assert name in errors
    assert message in errors


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("-hf own/repo:Q8_0", "own/repo:Q8_0"),
        ("--hf-repo own/repo --hf-file m.gguf", "own/repo:m.gguf"),
        ("--hf_model_repo_id own/repo --model *q8_0.gguf", "own/repo:q8_0"),
    ],
)
def test_hub_flags_make_a_hub_name(fails, tmp_path, flags, name):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    assert f"{name} " in fails("tokenize", *flags.split(), **offline)


def test_run_takes_no_word_of_a_prompt_for_a_switchs_value(brisk, tiny_model):
    def answer(*words):
        command = [brisk, "run", tiny_model, "-s1", "-n8", "--temp=0", *words]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=PATIENCE)

    assert answer("-q", "no") == answer("--quiet=true", "-fa", "on", "no")


@pytest.fixture
def pictures(tmp_path):
    paths = [tmp_path / f"picture {seed}.png" for seed in range(2)]
    for seed, path in enumerate(paths):
        make_image((40, 30), seed).save(path)
    return paths


def question_about(*paths):
    urls = ["data:image/png;base64," + base64.b64encode(p.read_bytes()).decode() for p in paths]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"role": "user", "content": [*images, {"type": "text", "text": "What?"}]}]


def test_a_llama_cpp_python_line_sees_images(brisk, tiny_vision_model, pictures, tmp_path):
    shutil.copy(tiny_vision_model, tmp_path / "llava-v1.6-mistral-7b.Q8_0.gguf")
    shutil.copy(
        tiny_vision_model.parent / "mmproj-f16.gguf", tmp_path / "mmproj-mistral7b-f16.gguf"
    )
    line = """serve --model llava-v1.6-mistral-7b.Q8_0.gguf --port 0 --host localhost
        --n_gpu_layers 33 --chat_format chatml --clip_model_path mmproj-mistral7b-f16.gguf"""
    with launch([brisk, *line.split()], cwd=tmp_path) as server:
        fields = {"max_tokens": 1, "logprobs": True, "temperature": 0}
        first, second = (server.post(CHAT, messages=question_about(p), **fields) for p in pictures)
        assert first["choices"][0]["logprobs"] != second["choices"][0]["logprobs"]
        prompt = server.post("/apply-template", messages=question_about(pictures[0]))["prompt"]
        assert prompt.endswith("What?<|im_end|>\n<|im_start|>assistant\n")


def test_no_mmproj_turns_images_off(brisk, tiny_vision_model, pictures):
    with serve(brisk, tiny_vision_model, "--no-mmproj") as server:
        assert server.ask(CHAT, {"messages": question_about(pictures[0])})[0] == 400


def letters(text):
    """What is left of a reply without the control characters that run replaces."""
    return "".join(filter(str.isalnum, text))


def test_run_shows_images_as_the_server_does(brisk, tiny_vision_model, pictures, fails):
    flags = ["-s1", "-n24", "--temp=1", "--top-k=0", "--min-p=0"]
    with serve(brisk, tiny_vision_model, *flags) as server:
        replies = [
            server.post(CHAT, messages=question_about(*p)) for p in (pictures, pictures[::-1])
        ]
    expected, swapped = (letters(reply["choices"][0]["message"]["content"]) for reply in replies)
    images = [word for path in pictures for word in ("--image", path)]
    command = [brisk, "run", tiny_vision_model, "-q", *flags, *images, "What?"]
    answer = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=PATIENCE)
    assert letters(answer.decode()) == expected != swapped
    assert "absent.png" in fails("run", "no model", "--image", "absent.png", "What?")
