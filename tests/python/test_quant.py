"""Block formats against the gguf package."""

import subprocess

import gguf
import numpy as np
import pytest

ENCODED = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
READ_ONLY = ["Q2_K", "Q3_K", "MXFP4", "IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS"]
READ_ONLY += ["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ1_S", "IQ1_M"]


def convert(build_dir, action, name, array):
    command = [build_dir / "tests/quant", action, name]
    return subprocess.run(command, input=array.tobytes(), capture_output=True, check=True).stdout


def reference_decode(name, data):
    with np.errstate(all="ignore"):
        return gguf.dequantize(np.frombuffer(data, np.uint8), gguf.GGMLQuantizationType[name])


@pytest.mark.parametrize("name", ENCODED + READ_ONLY)
def test_random_blocks_decode_exactly(build_dir, name):
    values, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    blocks = np.random.default_rng(1).integers(0, 256, 2**19 // values * size, np.uint8)
    expected = reference_decode(name, blocks.tobytes())
    actual = np.frombuffer(convert(build_dir, "decode", name, blocks), np.float32)
    finite = np.isfinite(expected)
    assert finite.mean() > 0.9
    np.testing.assert_array_equal(actual[finite], expected[finite])


def round_trip(build_dir, name, values):
    return reference_decode(name, convert(build_dir, "encode", name, values.astype(np.float32)))


def heavy_tailed(count):
    return (np.random.default_rng(2).standard_t(6, count) * 0.02).astype(np.float32)


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=np.float64)))


@pytest.mark.parametrize("name", ["F32", "F16", "BF16"])
def test_floats_round_as_the_reference_does(build_dir, name):
    values = heavy_tailed(4099)
    expected = gguf.quantize(values, gguf.GGMLQuantizationType[name]).tobytes()
    assert convert(build_dir, "encode", name, values) == expected


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"])
def test_small_blocks_beat_the_reference_encoder(build_dir, name):
    values = heavy_tailed(32 * 2051)
    plain = gguf.quantize(values, gguf.GGMLQuantizationType[name]).tobytes()
    assert rms(round_trip(build_dir, name, values) - values) < 0.98 * rms(
        reference_decode(name, plain) - values
    )


@pytest.mark.parametrize(
    ("name", "bits", "group"), [("Q4_K", 4, 32), ("Q5_K", 5, 32), ("Q6_K", 6, 16)]
)
def test_large_blocks_beat_plain_rounding_with_exact_scales(build_dir, name, bits, group):
    values = heavy_tailed(2**16)
    groups = values.reshape(-1, group)
    if name == "Q6_K":
        low, step = 0, np.abs(groups).max(1, keepdims=True) / 31
    else:
        low, step = groups.min(1, keepdims=True), np.ptp(groups, 1, keepdims=True) / (2**bits - 1)
    plain = np.round((groups - low) / step) * step + low
    assert rms(round_trip(build_dir, name, values) - values) < 0.96 * rms(plain - groups)


@pytest.mark.parametrize("name", ENCODED[3:])
def test_awkward_blocks(build_dir, name):
    ramp, spike = np.linspace(1, 2, 256), np.eye(256)[7]
    ones = np.ones(256)
    for values in [0 * ones, ones, -ones, ramp, -ramp, spike, -spike, 3e4 * ramp]:
        error = np.abs(round_trip(build_dir, name, values) - values).max()
        assert error <= 0.04 * np.abs(values).max()
    assert np.abs(round_trip(build_dir, name, 1e-38 * ramp)).max() < 1e-30
    wild = np.resize([np.nan, np.inf, -np.inf, 3e38, 1.0], 256)
    assert np.isfinite(round_trip(build_dir, name, wild)).all()
