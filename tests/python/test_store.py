"""Model files written by the gguf and safetensors packages, whole and damaged."""

import json
import os
import struct
import subprocess

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

RANDOM = np.random.default_rng(3)
WEIGHTS = {
    "matrix": RANDOM.standard_normal((3, 64)).astype(np.float16),
    "cube": RANDOM.standard_normal((2, 3, 5)).astype(np.float32),
    "bias": RANDOM.standard_normal(8).astype(np.float32),
}


@pytest.fixture
def load_all(build_dir):
    def run(paths):
        output = subprocess.check_output([build_dir / "tests/store", *paths])
        return [json.loads(line.decode(errors="replace")) for line in output.splitlines()]

    return run


@pytest.fixture
def load(load_all):
    return lambda path: load_all([path])[0]


def write_gguf(path, fill=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    fill(writer)
    for name, values in WEIGHTS.items():
        writer.add_tensor(name, values.copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_shards(folder, **options):
    write_gguf(folder / "m.gguf", split_max_tensors=1, **options)
    return sorted(folder.glob("m-*.gguf"))


def write_safetensors_shards(folder):
    names = {name: f"model-{i + 1:05}-of-00003.safetensors" for i, name in enumerate(WEIGHTS)}
    for name, file in names.items():
        save_file({name: WEIGHTS[name]}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    return [folder / file for file in names.values()]


def raw_safetensors(path, header, data, padding=0):
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + padding)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def assert_weights(model):
    assert model["tensors"].keys() == WEIGHTS.keys()
    for name, values in WEIGHTS.items():
        assert model["tensors"][name] == {
            "type": f"F{values.itemsize * 8}",
            "dims": list(values.shape[::-1]),
            "last_row": values.reshape(-1, values.shape[-1])[-1].tolist(),
        }


def test_gguf_metadata_of_every_type(load, tmp_path):
    scalars = {"uint8": 255, "int8": -128, "uint16": 65535, "int16": -3, "uint32": 2**32 - 1}
    scalars |= {"int32": -(2**31), "uint64": 2**63, "int64": -(2**62), "float32": 0.25}
    scalars |= {"float64": 0.1, "bool": True, "string": "héllo"}
    arrays = {"words": ["a", "", "b\0c"], "numbers": [1, -2, 3], "reals": [0.5, -1.5]}

    def fill(writer):
        writer.add_custom_alignment(256)
        for kind, value in scalars.items():
            getattr(writer, f"add_{kind}")(kind, value)
        for key, items in arrays.items():
            writer.add_array(key, items)

    model = load(write_gguf(tmp_path / "m.gguf", fill))
    general = {"general.architecture": "llama", "general.alignment": 256}
    assert model["meta"] == general | scalars | arrays
    assert_weights(model)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_shard_or_the_folder_loads_the_set(load_all, tmp_path, small_first_shard):
    shards = write_shards(tmp_path, small_first_shard=small_first_shard)
    write_gguf(tmp_path / "mmproj-f16.gguf")
    for model in load_all([*shards, tmp_path]):
        assert_weights(model)
        assert model["path"] == str(shards[0])
        assert model["meta"]["general.architecture"] == "llama"


def test_shard_faults(load, tmp_path):
    first, second, third = write_shards(tmp_path)
    joined = tmp_path / "joined.gguf"
    joined.write_bytes(first.read_bytes() + second.read_bytes() + third.read_bytes())
    assert "joined into one file" in load(joined)["error"]
    assert f"2 models; give the path of one: joined.gguf, {first.name}" in load(tmp_path)["error"]
    joined.write_bytes(second.read_bytes())
    assert "renamed" in load(joined)["error"]
    third.write_bytes(second.read_bytes())
    assert f"{third}: it is not the shard" in load(first)["error"]
    first.unlink()
    third.unlink()
    assert f"missing 2 of the model's 3 shards: {first}, {third.name}" in load(second)["error"]


@pytest.mark.parametrize("name", ["m.gguf", "model.safetensors"])
def test_truncation_gives_both_sizes(load, tmp_path, name):
    path = tmp_path / name
    write_gguf(path) if name == "m.gguf" else save_file(WEIGHTS, path)
    size = path.stat().st_size
    os.truncate(path, size - 40)
    assert load(tmp_path)["error"] == (
        f"{path}: the file is truncated: it should have {size} bytes but has {size - 40}; "
        "download it again"
    )


@pytest.mark.parametrize("name", ["m.gguf", "model.safetensors"])
def test_no_cut_or_changed_byte_crashes(load_all, tmp_path, name):
    path = tmp_path / name
    if name == "m.gguf":
        write_gguf(path, lambda writer: writer.add_array("words", ["a", "bc"]))
    else:
        save_file(WEIGHTS, path)
    whole = path.read_bytes()
    cuts = [whole[:size] for size in range(len(whole))]
    changes = [whole[:i] + bytes([b]) + whole[i + 1 :] for i in range(280) for b in b"\09\xff"]
    paths = [tmp_path / str(i) for i in range(len(cuts + changes))]
    for damaged, data in zip(paths, cuts + changes, strict=True):
        damaged.write_bytes(data)
    results = load_all(paths)
    assert len(results) == len(paths)
    assert all("error" in result for result in results[: len(cuts)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04" + bytes(20), "PyTorch"),
        (b"tjgg\x03\0\0\0", "old GGML"),
        (b"GGUF\0\0\0\x03" + bytes(16), "big-endian"),
        (b"GGUF\x01\0\0\0" + bytes(16), "version 1"),
        (b"just some text", "not a GGUF or safetensors"),
    ],
)
def test_other_files_are_named_for_what_they_are(load, tmp_path, content, message):
    (tmp_path / "m.gguf").write_bytes(content)
    prefix, _, reason = load(tmp_path)["error"].partition(": ")
    assert prefix == str(tmp_path / "m.gguf")
    assert message in reason


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ([(b"a", 256, 1, 35, 0)], "(TQ2_0)"),
        ([(b"a", 32, 1, 999, 0)], "type 999"),
        ([(b"a", 33, 1, 8, 0)], "not whole Q8_0 blocks"),
        ([(b"a", 2**32, 2**32, 0, 0)], "impossible shape"),
        ([(b"a", 8, 1, 0, 4)], "misaligned"),
        ([(b"a", 8, 1, 0, 2**64 - 32)], "impossible offset"),
        ([(b"a", 8, 1, 0, 0), (b"b", 8, 1, 0, 0)], "overlap"),
        ([(b"a", 8, 1, 0, 0), (b"a", 8, 1, 0, 32)], "appears twice"),
    ],
)
def test_bad_gguf_tensors(load, tmp_path, tensors, message):
    table = b"".join(struct.pack("<QsIQQIQ", 1, name, 2, *rest) for name, *rest in tensors)
    path = tmp_path / "m.gguf"
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 2, len(tensors), 0) + table + bytes(256))
    assert message in load(path)["error"].removeprefix(str(path))


def test_safetensors_shards(load, load_all, tmp_path):
    shards = write_safetensors_shards(tmp_path)
    save_file(WEIGHTS, tmp_path / "consolidated.safetensors")
    for model in load_all([tmp_path, shards[1]]):
        assert_weights(model)
        assert model["path"] == str(tmp_path)
    shards[2].write_text("version https://git-lfs.github.com/spec/v1\n")
    assert f"{shards[2]}: this is a git-lfs pointer" in load(tmp_path)["error"]
    shards[2].unlink()
    assert f"missing 1 of the model's 3 shards: {shards[2]}" in load(tmp_path)["error"]
    (tmp_path / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../x"}}')
    assert "not in a file of this folder" in load(tmp_path)["error"]


def test_odd_safetensors(load, tmp_path):
    def load_one(dtype, shape, padding=0):
        header = {"a": {"dtype": dtype, "shape": shape, "data_offsets": [0, 8]}}
        return load(raw_safetensors(tmp_path / "x", header, struct.pack("<2f", 1, 2), padding))

    assert load_one("F32", [2], padding=1)["tensors"]["a"]["last_row"] == [1, 2]
    assert load_one("BF16", [2, 1, 1, 1, 2])["tensors"]["a"]["dims"] == [2, 1, 1, 2]
    assert load_one("I64", [1])["tensors"] == {}
    assert "type F8_E4M3" in load_one("F8_E4M3", [8])["error"]
    assert "does not match its shape" in load_one("F32", [3])["error"]


def test_paths_without_a_model(load, tmp_path):
    assert "No such file" in load(tmp_path / "absent")["error"]
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in load(tmp_path / "pipe")["error"]
    assert "holds no .gguf or .safetensors" in load(tmp_path)["error"]
    (tmp_path / "pytorch_model.bin").touch()
    assert "pytorch_model.bin is a PyTorch checkpoint" in load(tmp_path)["error"]


def test_the_gguf_package_reads_what_the_writer_wrote(build_dir, tmp_path):
    source = write_shards(tmp_path)[0]
    target = tmp_path / "copy.gguf"
    subprocess.run([build_dir / "tests/gguf_copy", source, target], check=True)
    reader = gguf.GGUFReader(target)
    fields = {key: f.contents() for key, f in reader.fields.items() if not key.startswith("GGUF.")}
    assert fields == {
        "general.architecture": "replaced",
        "u32": 7,
        "i32": -7,
        "f32": 0.5,
        "bool": True,
        "words": ["a", "", "bc"],
        "numbers": [1, -2],
    }
    assert [tensor.name for tensor in reader.tensors] == list(WEIGHTS)
    for tensor in reader.tensors:
        np.testing.assert_array_equal(tensor.data, WEIGHTS[tensor.name], strict=True)
