"""The CUDA backend as users meet it, on the emulated card, and its PTX under NVIDIA's assembler."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import family_gguf
import pytest
import tiny_adapters
from model_runs import logit_error, run_logits
from serving import COMPLETIONS, PATIENCE, serve
from test_families import RECORD, error_of
from test_logits import F16_TOLERANCE, TINY
from tiny_families import FAMILIES, FULL, WINDOWED, write_folder
from tiny_models import CONFIGS, write_gguf

pytestmark = pytest.mark.usefixtures("emulated_gpu")

GREEDY = {"prompt": "The cat sat on the mat. " * 4, "max_tokens": 8, "temperature": 0}


def run(brisk, model, *flags):
    command = [str(word) for word in (brisk, "run", model, "hi", "-n", 2, "-c", 256, *flags)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def reply_text(server, **body):
    return server.post(COMPLETIONS, **GREEDY | body)["choices"][0]["text"]


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_match_transformers(build_dir, tmp_path, name):
    model = write_gguf(tmp_path / "model.gguf", CONFIGS[name])
    logits = run_logits(build_dir, model, TINY["tokens"], "-b cuda -n 100")
    assert logit_error(logits[TINY["rows"]], TINY[name]) < 3 * F16_TOLERANCE


@pytest.mark.parametrize("name", FAMILIES)
def test_families_match_transformers(build_dir, tmp_path, name):
    # In this one the tensor cores' rounding swaps two close experts. Two rows are not rounded.
    rows = 2 if name == "qwen3.5-moe" else 100
    model = write_folder(tmp_path, FAMILIES[name])
    logits = run_logits(build_dir, model, RECORD["tokens"], f"-b cuda -n {rows}")
    assert error_of(logits, name) < (5 if name == "qwen3.5" else 2) * F16_TOLERANCE


def test_an_adapter_matches_peft(build_dir, tmp_path):
    config, weights = tiny_adapters.base_model("gemma4")
    model = write_folder(tmp_path / "base", config, weights)
    adapter = tiny_adapters.write_peft(tmp_path / "peft", weights)
    logits = run_logits(build_dir, model, RECORD["tokens"], f"-b cuda -n 100 -a {adapter}")
    assert error_of(logits, "gemma4 with LoRA") < 3 * F16_TOLERANCE


@pytest.mark.parametrize(
    ("config", "layers"),
    [
        (FAMILIES["qwen3.5"], 3),
        (FAMILIES["gemma4"] | {"num_hidden_layers": 6, "layer_types": [WINDOWED, FULL] * 3}, 4),
    ],
    ids=["states on both sides", "inputs for each layer"],
)
def test_divided_families_serve_what_the_cpu_does(brisk, tmp_path, config, layers):
    model = family_gguf.write_gguf(tmp_path / "model.gguf", config)
    with serve(brisk, model, "-c", 256, "-ngl", 0) as server:
        wanted = reply_text(server)
    with serve(brisk, model, "-c", 256, "-ngl", layers, "--device", "cuda") as server:
        assert [reply_text(server), reply_text(server)] == [wanted, wanted]
        assert f"for {layers} of {config['num_hidden_layers']} layers" in server.log()


def test_experts_that_do_not_fit_stay_on_the_cpu(brisk, tmp_path, monkeypatch):
    config = FAMILIES["mixtral"] | {"intermediate_size": 2048}
    model = family_gguf.write_gguf(tmp_path / "model.gguf", config)
    with serve(brisk, model, "-c", 256, "-ngl", 0) as server:
        wanted = reply_text(server)
    monkeypatch.setenv("EMULATED_GPU_MEMORY", str(16 << 20))
    with serve(brisk, model, "-c", 256, "--device", "cuda") as server:
        assert reply_text(server) == wanted
        assert "the experts of 2 of 2 layers stay on the CPU" in server.log()
        assert "for 2 of 2 layers" in server.log()


@pytest.mark.parametrize("layers", [2, 1])
def test_serves_what_the_cpu_does(brisk, tiny_model, tmp_path, layers):
    prompts = [GREEDY["prompt"] + ending for ending in ("A", "dog", "or not")]
    long_reply = {"prompt": "Go on. " * 14, "max_tokens": 60, "ignore_eos": True}

    def replies(server):
        with ThreadPoolExecutor() as pool:
            together = list(pool.map(lambda prompt: reply_text(server, prompt=prompt), prompts))
        return [*together, reply_text(server, **long_reply, truncation="auto")]

    with serve(brisk, tiny_model, "-c", 128, "-ngl", 0) as server:
        assert "device: CPU" in server.log()
        wanted = replies(server)
    flags = ["-c", 128, "-ngl", layers, "--cache-dir", tmp_path]
    with serve(brisk, tiny_model, *flags) as server:
        assert replies(server) == wanted
        log = server.log()
    assert f'device: GPU, Emulated "RTX"?[2J, for {layers} of 2 layers' in log
    assert "only in emulation" in log
    assert ("1 of 2 layers stay on the CPU, as asked" in log) == (layers == 1)
    with serve(brisk, tiny_model, *flags) as server:
        restarted = server.post(COMPLETIONS, **GREEDY | {"prompt": prompts[0]})
    assert restarted["usage"]["prompt_tokens_details"]["cached_tokens"] >= 64
    assert restarted["choices"][0]["text"] == wanted[0]


def test_a_lost_card_fails_requests_and_health(brisk, tiny_model, monkeypatch):
    monkeypatch.setenv("EMULATED_GPU_GRAPHS_LEFT", "30")
    with serve(brisk, tiny_model, "-c", 256, "--spec", "off") as server:
        assert server.ask("/health")[0] == 200
        for _ in range(2):
            status, reply = server.ask(COMPLETIONS, GREEDY | {"max_tokens": 50, "ignore_eos": True})
            assert status == 500
            assert "CUDA error 719" in reply["error"]["message"]
            assert server.ask("/health")[0] == 503


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("EMULATED_GPU_VERSION", "11020", "too old, for CUDA 11.2"),
        ("EMULATED_GPU_CAPABILITY", "61", "compute capability is 6.1"),
        ("EMULATED_GPU_MEMORY", "1000000", "too little for even one layer"),
        ("EMULATED_GPU_SKIPPED", "attend", "failed its self-test"),
        ("CUDA_VISIBLE_DEVICES", "-1", 'CUDA_VISIBLE_DEVICES="-1" hides it'),
    ],
)
def test_an_unusable_card_is_explained(brisk, tiny_model, monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value)
    asked = run(brisk, tiny_model, "--device", "cuda")
    assert asked.returncode == 1
    assert words in asked.stderr
    unasked = run(brisk, tiny_model, "-q")
    assert unasked.returncode == 0
    assert "THE GPU WILL NOT BE USED" in unasked.stderr
    assert words in unasked.stderr


def test_the_doctor_names_layers_that_do_not_fit(brisk, tmp_path, monkeypatch):
    model = write_gguf(tmp_path / "deep.gguf", CONFIGS["llama2"] | {"num_hidden_layers": 3})
    monkeypatch.setenv("EMULATED_GPU_MEMORY", str(48 << 20))
    command = [brisk, "doctor", "--json", model, "-c", "16384"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["backends"]["cuda"]["built"]
    assert report["backends"]["cuda"]["usable"]
    assert (report["model"]["layers"], report["model"]["gpu_layers"]) == (3, 2)
    messages = {finding["id"]: finding["message"] for finding in report["findings"]}
    assert "the CPU runs 1 of the layers, since the GPU's memory is" in messages["layers_on_cpu"]


def test_the_timing_program_runs(build_dir, tmp_path):
    command = [build_dir / "tests/gpu/gpu_speed", tmp_path, "tiny"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [row.split()[1] for row in table.splitlines()[2:]] == ["F16", "Q8_0", "Q4_K_M"]
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize(("source", "target"), [(75, 75), (80, 86), (80, 90)])
def test_kernels_assemble_without_spills(build_dir, source, target):
    ptxas = shutil.which("ptxas") or shutil.which("/usr/local/cuda/bin/ptxas")
    if not ptxas:
        pytest.skip("ptxas is not installed")

    def assemble(module):
        command = [ptxas, f"-arch=sm_{target}", "-v", module, "-o", "/dev/null"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    with ThreadPoolExecutor(4) as pool:
        notes = "".join(pool.map(assemble, (build_dir / "ptx").glob(f"*.sm_{source}.ptx")))
    frames = dict(re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame", notes))
    assert {
        "dot_nested4",
        "wide_F16_PAIRS",
        "attend_slabs",
        "remember_256",
        "route",
    } <= frames.keys()
    # Spills need a stack frame. Embedding is not hot.
    framed = [name for name, size in frames.items() if size != "0"]
    assert [name for name in framed if not name.startswith("embed")] == []
