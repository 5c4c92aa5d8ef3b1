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
