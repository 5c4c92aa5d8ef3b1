"""The newer families' logits against transformers', as record_families.py recorded them."""

import subprocess

import gguf
import numpy as np
import pytest
import tiny_adapters
import tiny_models
from conftest import ROOT
from family_gguf import write_gguf
from model_runs import logit_error, run_logits
from safetensors.numpy import load_file, save_file
from test_logits import F16_TOLERANCE, F32_TOLERANCE
from tiny_families import FAMILIES, make_weights, write_folder

RECORD = np.load(ROOT / "tests/data/logits_families.npz")
EXACT = "-b ref -v f32 -n 37"


@pytest.fixture
def logits(build_dir):
    def run(model, flags=""):
        return run_logits(build_dir, model, RECORD["tokens"], flags)

    return run


def error_of(logits, name):
    return logit_error(logits[RECORD["rows"][: len(RECORD[name])]], RECORD[name])


@pytest.mark.parametrize("name", FAMILIES)
def test_both_formats(logits, tmp_path, name):
    folder = write_folder(tmp_path / "model", FAMILIES[name])
    file = write_gguf(tmp_path / "model.gguf", FAMILIES[name])
    for model in (folder, file):
        assert error_of(logits(model, EXACT), name) < F32_TOLERANCE
    whole = logits(folder)
    # Inputs to MXFP4 matrices are rounded to 8 bits.
    assert error_of(whole, name) < (0.2 if "mxfp4" in name else F16_TOLERANCE)
    assert np.array_equal(logits(folder, "-n 1 -t 1"), whole)


@pytest.mark.parametrize("name", FAMILIES)
def test_quantised_file_gives_the_bits_of_its_folder(brisk, logits, tmp_path, name):
    folder, out = write_folder(tmp_path / "model", FAMILIES[name]), tmp_path / "out.gguf"
    result = subprocess.run(
        [brisk, "quantize", folder, "Q8_0", out], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "no place" not in result.stderr
    assert np.array_equal(logits(out), logits(folder, "-q Q8_0"))
    routers = [each for each in gguf.GGUFReader(out).tensors if "ffn_gate_inp" in each.name]
    assert all(each.tensor_type.name == "F32" for each in routers)


def test_longrope_goes_by_the_context_asked_for(logits, tmp_path):
    folder = write_folder(tmp_path, FAMILIES["phi3-long"])
    name = "phi3-long within its original context"
    assert error_of(logits(folder, f"{EXACT} -c 128"), name) < F32_TOLERANCE
    assert error_of(logits(folder, f"{EXACT} -c 129"), name) > 0.1


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gemma3", {"sliding_window": 41}),
        ("gemma3", {"rope_local_base_freq": 1e6}),
        ("gemma3", {"query_pre_attn_scalar": 24}),
        ("gemma4", {"final_logit_softcapping": None}),
        ("gpt-oss", {"swiglu_limit": 8}),
        ("gpt-oss", {"rope_scaling": FAMILIES["gpt-oss"]["rope_scaling"] | {"truncate": True}}),
        ("qwen3-moe", {"norm_topk_prob": False}),
    ],
)
def test_tolerance_catches_a_mistake(logits, tmp_path, name, changes):
    model = write_folder(tmp_path, FAMILIES[name] | changes)
    assert error_of(logits(model), name) > 5 * F16_TOLERANCE


def test_other_spellings_of_a_config(logits, tmp_path):
    unified = FAMILIES["gemma4-moe"] | {"model_type": "gemma4_unified_text"}
    del unified["hidden_size_per_layer_input"]
    older = FAMILIES["phi3-long"]["rope_scaling"] | {"type": "yarn"}
    tied_in_name = FAMILIES["qwen3-vl-moe"] | {"tie_word_embeddings": True}
    untied = {"model_type": "qwen3_vl_moe", "tie_word_embeddings": False}
    for name, config in {
        "qwen3-vl-moe": untied | {"text_config": tied_in_name},
        "gemma4-moe": {"model_type": "gemma4_unified", "text_config": unified},
        "phi3-long": FAMILIES["phi3-long"] | {"rope_scaling": older},
    }.items():
        model = write_folder(tmp_path / name, config, make_weights(FAMILIES[name]))
        assert error_of(logits(model), name) < F16_TOLERANCE


@pytest.mark.parametrize("inner", [32, 64])
def test_square_stacks_of_experts_may_be_transposed(logits, tmp_path, inner):
    config = FAMILIES["qwen3-vl-moe"] | {"moe_intermediate_size": inner}
    weights = make_weights(config)
    upright = {
        name: values.swapaxes(1, 2).copy() if values.ndim == 3 else values
        for name, values in weights.items()
    }
    assert np.array_equal(
        logits(write_folder(tmp_path / "transposed", config, weights)),
        logits(write_folder(tmp_path / "upright", config, upright)),
    )


def rewrite(path, out, change):
    """Copies a GGUF file, with change(tensors) applied."""
    reader = gguf.GGUFReader(path)
    tensors = {each.name: np.array(each.data) for each in reader.tensors}
    change(tensors)
    writer = gguf.GGUFWriter(out, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, field.contents(), field.types[0])
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    tiny_models.finish_gguf(writer, None)
    return out


RECURRENCE_JOINS = {
    "attn_qkv_gate": ["attn_qkv", "attn_gate"],
    "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"],
}
JOINS = RECURRENCE_JOINS | {
    "attn_qkv": ["attn_q", "attn_k", "attn_v"],
    "ffn_gate_up_exps": ["ffn_gate_exps", "ffn_up_exps"],
}


def fuse(tensors, joins=JOINS):
    for layer in range(4):
        for whole, parts in joins.items():
            names = [f"blk.{layer}.{part}.weight" for part in parts]
            if names[0] in tensors:
                tensors[f"blk.{layer}.{whole}.weight"] = np.concatenate(
                    [tensors.pop(name) for name in names], -2
                )


def unstack(tensors):
    for name in [name for name in tensors if "_exps" in name]:
        for expert, values in enumerate(tensors.pop(name)):
            tensors[name.replace("_exps", f".{expert}")] = values


@pytest.mark.parametrize(
    ("name", "change"), [("qwen3.5-moe", fuse), ("mixtral", fuse), ("mixtral", unstack)]
)
def test_other_gguf_arrangements(logits, tmp_path, name, change):
    usual = write_gguf(tmp_path / "usual.gguf", FAMILIES[name])
    assert np.array_equal(logits(rewrite(usual, tmp_path / "other.gguf", change)), logits(usual))


def test_layers_that_guess_further_tokens_are_left_out(logits, tmp_path):
    config = FAMILIES["qwen3.5"]
    extra = {"qwen35.block_count": 5, "qwen35.nextn_predict_layers": 1}
    model = write_gguf(tmp_path / "model.gguf", config, metadata=extra)
    assert error_of(logits(model), "qwen3.5") < F16_TOLERANCE


def refusal(build_dir, *arguments):
    result = subprocess.run(
        [build_dir / "tests/logits", *arguments, "1"], capture_output=True, text=True
    )
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("mixtral", {"num_experts_per_tok": 5}, '"num_experts_per_tok" in config.json must be'),
        ("mixtral", {"num_local_experts": 5}, "gate.weight is 4 x 64"),
        ("qwen3-moe", {"moe_intermediate_size": 40}, "multiples of 32"),
        ("qwen3.5", {"linear_num_key_heads": 4}, "6 value heads cannot share 4"),
        ("qwen3.5", {"linear_conv_kernel_dim": 3}, "linear_conv_kernel_dim"),
        ("qwen3.5", {"layer_types": ["mamba"] * 4}, "full_attention or linear_attention"),
        ("gemma3", {"use_bidirectional_attention": True}, "attends both ways"),
        ("gemma4", {"num_kv_shared_layers": 3}, "no earlier layer of its kind"),
        ("gpt-oss-mxfp4", {"intermediate_size": 64}, "gate_up_proj_blocks has 30720 bytes"),
        (
            "phi3-long",
            {"partial_rotary_factor": 1},
            '"short_factor" in config.json must be a full list',
        ),
    ],
)
def test_bad_config(build_dir, tmp_path, name, changes, expected):
    model = write_folder(tmp_path, FAMILIES[name] | changes, make_weights(FAMILIES[name]))
    assert expected in refusal(build_dir, model)


@pytest.mark.parametrize("name", tiny_adapters.BASES)
def test_adapters(logits, tmp_path, name):
    config, weights = tiny_adapters.base_model(name)
    folder = tiny_models.write_folder(tmp_path / "base", config, weights)
    file = (write_gguf if name in FAMILIES else tiny_models.write_gguf)(
        tmp_path / "base.gguf", config, weights
    )
    if name == "qwen3.5":
        file = rewrite(
            file, tmp_path / "fused.gguf", lambda tensors: fuse(tensors, RECURRENCE_JOINS)
        )
    peft = tiny_adapters.write_peft(tmp_path / "peft", weights)
    converted = tiny_adapters.write_gguf(tmp_path / "adapter.gguf", config, weights)
    other = tiny_adapters.write_peft(tmp_path / "other", weights, seed=4)
    results = [
        logits(base, f"-a {adapter}") for base in (folder, file) for adapter in (peft, converted)
    ]
    assert max(error_of(each, f"{name} with LoRA") for each in results) < 2 * F16_TOLERANCE
    assert np.array_equal(logits(folder, f"-n 7 -a {other} -a {peft}"), results[0])
    assert error_of(logits(folder), f"{name} with LoRA") > 0.5


def test_rank_stabilised_adapter(logits, tmp_path):
    config, weights = tiny_adapters.base_model("llama3")
    adapter = tiny_adapters.write_peft(tmp_path / "peft", weights, use_rslora=True)
    adapted = logits(tiny_models.write_folder(tmp_path / "base", config), f"-a {adapter}")
    assert error_of(adapted, "llama3 with rsLoRA") < 2 * F16_TOLERANCE


def test_what_else_peft_saves_is_passed_over(logits, tmp_path):
    config, weights = tiny_adapters.base_model("gemma4")
    file = tiny_adapters.write_peft(tmp_path / "peft", weights) / "adapter_model.safetensors"
    idle = ["model.audio_tower.output_proj", "model.layers.3.self_attn.k_proj"]
    names = [f"{module}.lora_{letter}" for module in idle for letter in "AB"]
    extra = {
        f"base_model.model.{name}.weight": np.ones((4, 4), np.float32)
        for name in [*names, "lm_head.base_layer"]
    }
    save_file(load_file(file) | extra, file)
    adapted = logits(write_folder(tmp_path / "base", config), f"-a {file.parent}")
    assert error_of(adapted, "gemma4 with LoRA") < 2 * F16_TOLERANCE


def test_bad_adapters(build_dir, tmp_path):
    config, weights = tiny_adapters.base_model("llama3")
    base = tiny_models.write_gguf(tmp_path / "base.gguf")
    narrower = tiny_adapters.base_model("llama2")[1]
    deeper = tiny_models.make_weights(config | {"num_hidden_layers": 3})
    for adapter, expected in [
        (tiny_adapters.write_peft(tmp_path / "dora", weights, use_dora=True), '"use_dora" is not'),
        (tiny_adapters.write_peft(tmp_path / "narrow", narrower), "the model's is 128 x 128"),
        (tiny_adapters.write_peft(tmp_path / "deep", deeper), "has no place in this model"),
        (
            tiny_adapters.write_gguf(tmp_path / "phi.gguf", *tiny_adapters.base_model("phi3")),
            "architecture phi3",
        ),
        (tiny_models.write_folder(tmp_path / "model"), "adapter_config.json is missing"),
        (base, "is not a LoRA adapter"),
    ]:
        message = refusal(build_dir, "-a", adapter, base)
        assert expected in message
        assert str(adapter) in message
