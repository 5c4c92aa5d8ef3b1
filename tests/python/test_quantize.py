"""`brisk quantize`, read back with the gguf package."""

import json
import subprocess

import gguf
import numpy as np
import pytest
from model_runs import logit_error, run_logits
from tiny_models import (
    CHATML,
    CONFIGS,
    TOKENS,
    make_config,
    make_tokens,
    write_folder,
    write_gguf,
)

# The down matrices are 288 wide, which K types cannot hold.
WIDE = make_config("llama", hidden_size=256, intermediate_size=288, num_hidden_layers=8)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    return write_folder(folder / "model", WIDE), write_gguf(folder / "model.gguf", WIDE)


@pytest.fixture
def quantize(brisk, tmp_path):
    def run(model, mix, *flags):
        out = tmp_path / f"{model.name}-{mix}{''.join(flags)}.gguf"
        subprocess.run([brisk, "quantize", model, mix, out, *flags], check=True, timeout=120)
        return out

    return run


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize(
    ("mix", "usual", "output", "narrow", "most_error"),
    [
        ("Q4_0", "Q4_0", "Q6_K", "Q4_0", 0.1),
        ("Q4_1", "Q4_1", "Q6_K", "Q4_1", 0.09),
        ("Q4_K_M", "Q4_K", "Q6_K", "Q5_0", 0.08),
        ("Q5_0", "Q5_0", "Q6_K", "Q5_0", 0.05),
        ("Q5_1", "Q5_1", "Q6_K", "Q5_1", 0.045),
        ("Q5_K_M", "Q5_K", "Q6_K", "Q5_1", 0.045),
        ("Q6_K", "Q6_K", "Q6_K", "Q8_0", 0.02),
        ("Q8_0", "Q8_0", "Q8_0", "Q8_0", 0.006),
        ("F16", "F16", "F16", "F16", 0),
        ("BF16", "BF16", "BF16", "BF16", 0.002),
    ],
)
def test_mix(quantize, wide, mix, usual, output, narrow, most_error):
    folder, original = wide
    path = quantize(folder, mix.lower())
    file_type = gguf.GGUFReader(path).fields["general.file_type"].contents()
    assert gguf.LlamaFileType(file_type).name == f"MOSTLY_{mix}"
    written, expected = tensors_of(path), tensors_of(original)
    assert written.keys() == expected.keys()
    names = ["token_embd", "blk.1.attn_q", "output", "blk.1.ffn_down", "output_norm"]
    types = [written[f"{name}.weight"].tensor_type.name for name in names]
    assert types == [usual, usual, output, narrow, "F32"]
    for name, tensor in written.items():
        error = gguf.dequantize(tensor.data, tensor.tensor_type) - expected[name].data
        assert np.linalg.norm(error) <= most_error * np.linalg.norm(expected[name].data), name


def test_sensitive_tensors_get_more_bits(quantize, tmp_path):
    tied = write_folder(tmp_path / "tied", WIDE | {"tie_word_embeddings": True})
    written = tensors_of(quantize(tied, "Q4_K_M"))
    assert written["token_embd.weight"].tensor_type.name == "Q6_K"
    assert "output.weight" not in written
    for name, finer in [("attn_v", "Q6_K"), ("ffn_down", "Q8_0")]:
        types = [written[f"blk.{layer}.{name}.weight"].tensor_type.name for layer in range(8)]
        assert [layer for layer in range(8) if types[layer] == finer] == [0, 3, 6, 7]


def test_width_that_fits_no_block_stays_float(quantize, tmp_path):
    odd = write_folder(tmp_path / "odd", make_config("llama", intermediate_size=48))
    assert tensors_of(quantize(odd, "Q8_0"))["blk.0.ffn_down.weight"].tensor_type.name == "F16"


def test_blocks_depend_on_neither_source_format_nor_threads(quantize, wide):
    folder, original = wide
    first = tensors_of(quantize(folder, "Q4_K_M", "-t", "1"))
    second = tensors_of(quantize(original, "Q4_K_M", "-t", "3"))
    assert all(np.array_equal(first[name].data, second[name].data) for name in first)


def test_file_gives_the_logits_of_quantising_on_load(build_dir, quantize, wide):
    tokens = make_tokens(70)
    from_file = run_logits(build_dir, quantize(wide[0], "Q4_K_M"), tokens)
    for model in wide:
        assert np.array_equal(run_logits(build_dir, model, tokens, "-q Q4_K_M"), from_file)
    assert logit_error(from_file, run_logits(build_dir, wide[0], tokens)) > 0.05


@pytest.mark.parametrize("write", [write_folder, write_gguf])
@pytest.mark.parametrize("name", CONFIGS)
def test_settings_survive(build_dir, quantize, tmp_path, name, write):
    model = write(tmp_path / "model", CONFIGS[name])
    before, after = (
        run_logits(build_dir, path, make_tokens(80), "-b ref -v f32")
        for path in (model, quantize(model, "F16"))
    )
    assert np.array_equal(after, before)


def test_text_metadata_survives(quantize, tmp_path):
    folder = write_folder(tmp_path / "padded", make_config("qwen3", vocab_size=288))
    (folder / "generation_config.json").write_text(json.dumps({"top_k": 20, "temperature": 0.5}))
    fields = gguf.GGUFReader(quantize(folder, "Q8_0")).fields
    tokens = fields["tokenizer.ggml.tokens"].contents()
    assert (tokens[: len(TOKENS)], len(tokens)) == (TOKENS, 288)
    assert fields["tokenizer.chat_template"].contents() == CHATML
    assert fields["general.name"].contents() == "padded"
    assert fields["general.sampling.top_k"].contents() == 20
    assert fields["general.sampling.temp"].contents() == 0.5
    assert "general.sampling.top_p" not in fields


def test_refusals(brisk, quantize, tmp_path):
    model = write_gguf(tmp_path / "model.gguf")
    before = model.read_bytes()
    out = tmp_path / "out.gguf"
    for arguments, expected in [
        ([model, "Q3_X", out], "choose from Q4_0"),
        ([quantize(model, "Q8_0"), "Q4_0", out], "is Q8_0 already"),
        ([model, "Q8_0", model], "is the model itself"),
        ([model, "Q8_0", tmp_path / "absent/out.gguf"], "absent/out.gguf"),
        ([model, "Q8_0"], "OUT"),
    ]:
        result = subprocess.run([brisk, "quantize", *arguments], capture_output=True, text=True)
        assert result.returncode in (1, 2)
        assert expected in result.stderr
    assert not list(tmp_path.glob("*out.gguf*"))
    assert model.read_bytes() == before
