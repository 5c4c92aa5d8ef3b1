"""Has llama.cpp read the tiny models' GGUF files, and brisk read those of llama.cpp's converter.

Each cell is the distance from brisk's logits for the folder, as docs/models.md measures it. It
needs the llama_cpp bindings, and what the converter imports:

    python bench/gguf_conventions.py --build build --llama-cpp LLAMA_CPP_SOURCE
"""

import argparse
import importlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests/python"))

TOKENS = np.load(ROOT / "tests/data/logits_families.npz")["tokens"].tolist()
CONTEXT = 256
# The converter knows tokenizers by their hashes, so the tiny one has to be named for it.
CONVERT = """
import runpy, sys
sys.path[:0] = [sys.argv[1], sys.argv[1] + "/gguf-py"]
import conversion, conversion.base as base
base.TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
find = conversion.get_model_class
def with_tiny_vocabulary(*arguments, **options):
    found = find(*arguments, **options)
    found.set_vocab = base.TextModel._set_vocab_gpt2
    return found
conversion.get_model_class = with_tiny_vocabulary
sys.argv = [sys.argv[1] + "/convert_hf_to_gguf.py", *sys.argv[2:]]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def peer_logits(model: Path, adapter: Path | None = None) -> Any:
    bindings: Any = importlib.import_module("llama_cpp")
    peer = bindings.Llama(
        str(model),
        n_ctx=CONTEXT,
        n_threads=1,
        n_threads_batch=1,
        logits_all=True,
        verbose=False,
        lora_path=adapter and str(adapter),
        type_k=0,
        type_v=0,
    )
    peer.eval(TOKENS)
    return peer.scores


def convert(source: Path, folder: Path, out: Path) -> Path:
    for name, pattern, replacement in [
        ("config.json", "(VL(?:Moe)?For)CausalLM", r"\1ConditionalGeneration"),
        ("tokenizer_config.json", "^{", '{"tokenizer_class": "TokenizersBackend", '),
    ]:
        (folder / name).write_text(re.sub(pattern, replacement, (folder / name).read_text()))
    command = [sys.executable, "-c", CONVERT, str(source), str(folder), "--outfile", str(out)]
    no_guessing = ["--no-mtp"] * ("qwen3_5" in (folder / "config.json").read_text())
    subprocess.run([*command, "--outtype", "f32", *no_guessing], check=True, capture_output=True)
    return out


def as_the_peer_runs_it(config: dict[str, Any]) -> dict[str, Any]:
    """llama.cpp always truncates YaRN's range, and ignores Phi-3's window."""
    if config["model_type"] == "gpt_oss":
        return config | {"rope_scaling": config["rope_scaling"] | {"truncate": True}}
    return config | {"sliding_window": None} if config["model_type"] == "phi3" else config


def main() -> None:
    import family_gguf
    import tiny_adapters
    import tiny_families
    import tiny_models
    from model_runs import logit_error, run_logits

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="its source folder")
    parser.add_argument("names", nargs="*", default=tiny_families.FAMILIES, help="of tiny models")
    options = parser.parse_args()

    def own_logits(model: Path, flags: str = "") -> Any:
        return run_logits(options.build, model, TOKENS, f"-b ref -v f32 {flags}")

    def report(name: str, *pairs: tuple[Any, Any]) -> None:
        cells = [f"{logit_error(got[: len(TOKENS)], wanted):.5f}" for got, wanted in pairs]
        print("|", " | ".join([name, *cells]), "|", flush=True)

    print("| Model | llama.cpp, the tests' file | llama.cpp, brisk's | brisk, the converter's |")
    # The converter does not record Gemma 3's pattern, which is the same in every published model.
    usual_gemma = {"num_hidden_layers": 6, "sliding_window_pattern": 6}
    for name in options.names:
        config = tiny_families.FAMILIES[name] | (usual_gemma if name == "gemma3" else {})
        if "mlp_only_layers" in config:  # llama.cpp has no such thing
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = tiny_families.write_folder(Path(scratch, "model"), config)
            wanted = own_logits(
                tiny_families.write_folder(Path(scratch, "peer"), as_the_peer_runs_it(config))
            )
            written, exported = family_gguf.write_gguf(folder / "a.gguf", config), folder / "b.gguf"
            subprocess.run(
                [options.build / "brisk", "quantize", folder, "F16", exported],
                check=True,
                capture_output=True,
            )
            converted = convert(options.llama_cpp, folder, folder / "c.gguf")
            report(
                name,
                (peer_logits(written), wanted),
                (peer_logits(exported), wanted),
                (own_logits(converted), own_logits(folder)),
            )
    for name in tiny_adapters.BASES:
        with tempfile.TemporaryDirectory() as scratch:
            config, weights = tiny_adapters.base_model(name)
            folder = tiny_models.write_folder(
                Path(scratch, "model"), as_the_peer_runs_it(config), weights
            )
            write = (
                family_gguf.write_gguf if name in tiny_families.FAMILIES else tiny_models.write_gguf
            )
            adapter = tiny_adapters.write_gguf(Path(scratch, "adapter.gguf"), config, weights)
            got = peer_logits(write(Path(scratch, "base.gguf"), config, weights), adapter)
            report(f"{name} with LoRA", (got, own_logits(folder, f"-a {adapter}")))


if __name__ == "__main__":
    main()
