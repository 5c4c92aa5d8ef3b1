"""Opening models: what is read from their settings, and how bad ones are refused."""

import json
import subprocess

import numpy as np
import pytest
from tiny_models import CONFIGS, make_config, make_weights, write_folder, write_gguf

LLAMA = CONFIGS["llama2"]
UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture
def open_model(build_dir):
    def run(path):
        command = [build_dir / "tests/model_info", path]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture
def describe(open_model):
    def run(path, warning=""):
        result = open_model(path)
        assert (result.returncode, bool(result.stderr)) == (0, bool(warning))
        assert warning in result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def refusal(open_model):
    def run(path):
        result = open_model(path)
        assert result.returncode == 1
        assert result.stderr.startswith(str(path))
        assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    return run


def test_plan_drops_unwanted_rows_after_the_last_attention(describe, tmp_path):
    info = describe(write_folder(tmp_path, LLAMA))
    attention, rest = ["project", "attend"], ["project"] * 3
    assert info["ops"] == ["embed", *attention, *rest, *attention, "keep_outputs", *rest, "project"]
    assert info["parameters"] == sum(values.size for values in make_weights(LLAMA).values())
    assert (info["family"], info["context"]) == ("llama", 2048)


@pytest.mark.parametrize(
    ("config", "windows"),
    [
        (make_config("mistral"), [4096, 4096]),
        (make_config("mistral", sliding_window=None), [0, 0]),
        (make_config("llama", sliding_window=9), [0, 0]),
        (
            make_config(
                "qwen3",
                use_sliding_window=True,
                sliding_window=9,
                layer_types=["sliding_attention", "full_attention"],
            ),
            [9, 0],
        ),
    ],
)
def test_windows(describe, tmp_path, config, windows):
    assert describe(write_folder(tmp_path, config))["windows"] == windows


def test_yarn_stretches_the_context(describe, tmp_path):
    config = LLAMA | {"rope_scaling": {"type": "yarn", "factor": 4}}
    assert describe(write_folder(tmp_path, config))["context"] == 4 * 2048


def test_sampling_defaults(describe, tmp_path):
    assert describe(write_folder(tmp_path))["sampling"] == [-1] * 5
    advice = {"temperature": 0.6, "top_k": 20, "top_p": 7, "repetition_penalty": 1.05}
    (tmp_path / "generation_config.json").write_text(json.dumps(advice))
    warning = '"top_p" in generation_config.json must be'
    assert describe(tmp_path, warning)["sampling"] == [0.6, 20, -1, -1, 1.05]
    advice = {"temp": 0.5, "top_k": "many", "top_p": 0.9, "min_p": 0.0}
    metadata = {f"general.sampling.{key}": value for key, value in advice.items()}
    path = write_gguf(tmp_path / "model.gguf", metadata=metadata)
    assert describe(path, "general.sampling.top_k")["sampling"] == [0.5, -1, 0.9, 0, -1]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"model_type": "mamba"}, '"mamba" is not supported; these are: llama, mistral, mixtral'),
        ({"model_type": None}, '"model_type" in config.json is missing'),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised with awq"),
        ({"model_type": "qwen2"}, "model.layers.0.self_attn.q_proj.bias is missing"),
        ({"model_type": "qwen3"}, "model.layers.0.self_attn.q_norm.weight is missing"),
        ({"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight is missing"),
        ({"intermediate_size": 96}, "mlp.gate_proj.weight is 160 x 64, but"),
        ({"hidden_size": None}, '"hidden_size" in config.json is missing'),
        ({"hidden_act": "gelu"}, 'activation "gelu"'),
        ({"num_key_value_heads": 3}, "4 query heads cannot share 3"),
        ({"num_attention_heads": 128}, "heads of size 0"),
        ({"head_dim": 15}, "15 dimensions"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, 'RoPE scaling "dynamic"'),
        (
            {"rope_parameters": {"rope_type": "longrope"}},
            '"short_factor" in config.json is missing',
        ),
        ({"rope_scaling": {"rope_type": "llama3"}}, '"factor" in config.json is missing'),
        ({"rope_scaling": [1]}, "must be an object"),
        ({"tie_word_embeddings": "yes"}, "true or false"),
        ({"model_type": "mistral", "layer_types": ["full_attention"]}, "for each layer"),
    ],
)
def test_bad_config(refusal, tmp_path, changes, expected):
    assert expected in refusal(write_folder(tmp_path, LLAMA | changes, make_weights(LLAMA)))


@pytest.mark.parametrize(
    "key",
    [
        "num_hidden_layers",
        "hidden_size",
        "intermediate_size",
        "num_attention_heads",
        "num_key_value_heads",
        "head_dim",
        "max_position_embeddings",
        "rope_theta",
    ],
)
def test_hostile_sizes(refusal, tmp_path, key):
    write_folder(tmp_path, LLAMA)
    for value in [0, -1, 0.5, 2**64, 1e300, float("nan"), "64", [64]]:
        (tmp_path / "config.json").write_text(json.dumps(LLAMA | {key: value}))
        assert "config.json" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"general.architecture": "gemma9"}, '"gemma9" is not supported'),
        ({"general.architecture": "x" * 5000}, "is not supported"),
        ({"general.architecture": None}, "general.architecture is missing"),
        ({"llama.expert_count": 8}, "llama.expert_used_count is missing"),
        ({"llama.block_count": 2**31 - 1}, "llama.block_count must be a whole number"),
        ({"llama.attention.head_count": 0}, "llama.attention.head_count must be"),
        ({"llama.attention.head_count_kv": [4, 2]}, "llama.attention.head_count_kv must be"),
        ({"llama.attention.value_length": 8}, "different sizes"),
        ({"llama.embedding_length": 128}, "token_embd.weight is 270 x 64"),
        ({"llama.rope.dimension_count": 18}, "from 2 to 16"),
        ({"llama.rope.scaling.type": "longrope"}, "rope_factors_short.weight is missing"),
        (
            {"llama.attention.sliding_window": 9, "llama.attention.sliding_window_pattern": [True]},
            "a flag for each layer",
        ),
    ],
)
def test_bad_metadata(refusal, tmp_path, metadata, expected):
    assert expected in refusal(write_gguf(tmp_path / "model.gguf", LLAMA, metadata=metadata))


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        (UP, (64, 160), "blk.1.ffn_up.weight is 64 x 160"),
        (UP, (2, 160, 64), "blk.1.ffn_up.weight is 320 x 64"),
        ("model.layers.0.mlp.up_proj.bias", (8,), "blk.0.ffn_up.bias is 1 x 8"),
        ("rope_freqs.weight", (4,), "rope_freqs.weight is 1 x 4"),
        ("rope_freqs.weight", (8,), "not positive"),
    ],
)
def test_bad_tensor(refusal, tmp_path, name, shape, expected):
    weights = make_weights(LLAMA) | {name: np.zeros(shape, np.float32)}
    assert expected in refusal(write_gguf(tmp_path / "model.gguf", LLAMA, weights))


def test_gptq_is_named_although_its_tensors_are_integers(refusal, tmp_path):
    weights = make_weights(LLAMA)
    weights[UP.replace(".weight", ".qweight")] = weights.pop(UP).astype(np.int32)
    config = LLAMA | {"quantization_config": {"quant_method": "gptq"}}
    assert "gptq" in refusal(write_folder(tmp_path, config, weights)).lower()


def test_tokenizer_larger_than_the_weights(refusal, tmp_path):
    assert "have only 100" in refusal(write_folder(tmp_path, LLAMA | {"vocab_size": 100}))


def test_unused_tensor_is_reported(open_model, tmp_path):
    result = open_model(
        write_folder(tmp_path, LLAMA, make_weights(LLAMA | {"model_type": "qwen3"}))
    )
    assert result.returncode == 0
    assert "_norm.weight has no place" in result.stderr


def test_special_token_without_a_row_is_text(brisk, tmp_path):
    """Gemma 3 1B has one."""
    folder = write_folder(tmp_path, LLAMA | {"added_tokens": ["<image_soft_token>"]})
    result = subprocess.run(
        [brisk, "tokenize", folder],
        input="<image_soft_token>",
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(ids := json.loads(result.stdout)) > 5
    assert max(ids) < LLAMA["vocab_size"]
