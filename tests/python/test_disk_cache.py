"""--cache-dir, through the program: what is reused after a restart, and what must not be."""

import hashlib
import json
import os
import resource
import shutil
import signal
import stat
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import COMPLETIONS, launch, serve, wait_until
from tiny_models import CONFIGS, make_config, make_tokens, make_weights, write_folder, write_gguf

PAGE = 64
PROMPT = make_tokens(5 * PAGE + 10)
PAGE_FILE = 64 + PAGE * 2 * 2 * 2 * 32 * 2  # tiny_model: layers, K and V, heads, size, f16
PAGE_ROOM = -(-PAGE_FILE // 4096) * 4096


def complete(server, prompt=PROMPT, **fields):
    """How many tokens were reused, and the reply with its log-probabilities."""
    asked = {"prompt": prompt, "max_tokens": 4, "seed": 1, "logprobs": 3, "ignore_eos": True}
    reply = server.post(COMPLETIONS, **asked | fields)
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"]


def pages_in(cache):
    """From a chain's first page to its last."""
    files = [path for path in (cache / "brisk-kv").glob("*.kv") if path.stat().st_size > 4096]
    return sorted(files, key=lambda path: -path.stat().st_mtime_ns)


def room_taken(cache):
    return sum(-(-path.stat().st_size // 4096) * 4096 for path in (cache / "brisk-kv").iterdir())


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "new" / "caché dir"


@pytest.fixture
def life(brisk, tiny_model, cache):
    """Starts a server, asks it once, and stops it."""

    def run(*flags, model=tiny_model, **fields):
        with serve(brisk, model, "--cache-dir", cache, *flags) as server:
            return complete(server, **fields)

    return run


@pytest.mark.threaded
def test_restart_reuses_the_prompt_and_changes_nothing(brisk, tiny_model, cache, life):
    prompt = make_tokens(5 * PAGE + 40)
    with serve(brisk, tiny_model) as server:
        _, plain = complete(server, prompt)
    assert life(prompt=prompt) == (0, plain)
    with serve(brisk, tiny_model, "--cache-dir", cache) as server:
        assert complete(server, prompt) == (len(prompt) - 1, plain)
        assert server.log().count("disk cache: ") == 1
        assert str(cache) in server.log()


@pytest.mark.parametrize("flags", ["", "-ctk q8_0 -ctv q8_0", "--kernels reference"])
def test_a_partial_page_keeps_nothing_of_other_prompts(brisk, tiny_model, cache, life, flags):
    prompt = make_tokens(PAGE + 30)
    _, cold = life(*flags.split(), prompt=prompt)
    assert life(*flags.split(), prompt=prompt) == (len(prompt) - 1, cold)
    alone = {path: path.read_bytes() for path in pages_in(cache)}
    shutil.rmtree(cache)
    with serve(brisk, tiny_model, "--cache-dir", cache, *flags.split()) as server:
        complete(server, prompt + make_tokens(PAGE, 5))
        complete(server, prompt)
    assert [path.read_bytes() == data for path, data in alone.items()] == [True, True]


def test_files_are_private_and_as_documented(cache, life):
    life()
    for folder in cache.parent, cache, cache / "brisk-kv":
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for path in (cache / "brisk-kv").iterdir():
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        magic, key, size = struct.unpack_from("=8s32sQ", path.read_bytes())
        assert (magic, size) == (b"BRISKKV1", path.stat().st_size - 64)
        assert path.name in (f"{key.hex()}.kv", "ledger")
    assert [path.stat().st_size for path in pages_in(cache)] == [PAGE_FILE] * 5


def test_other_arithmetic_shares_nothing(life):
    life()
    for flags in "--quant Q8_0", "-ctk q8_0", "-ctv q8_0", "--kernels reference":
        reused, cold = life(*flags.split())
        assert reused == 0, flags
        assert life(*flags.split()) == (5 * PAGE, cold), flags
    assert life("-t", 1, "-c", 512)[0] == 5 * PAGE


def test_settings_beside_the_weights_count(tmp_path, life):
    folder = write_folder(tmp_path / "model")
    life(model=folder)
    for change in {"rope_theta": 1e4}, {"rms_norm_eps": 1e-3}, {"rope_scaling": None}:
        (folder / "config.json").write_text(json.dumps(CONFIGS["llama3"] | change))
        assert life(model=folder)[0] == 0, change


def test_weights_are_known_by_their_content(tmp_path, cache, life):
    model = write_gguf(tmp_path / "model.gguf")

    def digest_is_remembered():
        life(model=model)
        return len(list((cache / "brisk-kv").glob("*.kv"))) > len(pages_in(cache))

    wait_until(digest_is_remembered)  # which it is not while the file is new
    assert life(model=shutil.copy(model, tmp_path / "copy.gguf"))[0] == 5 * PAGE

    weights = make_weights(CONFIGS["llama3"])
    weights["model.layers.0.mlp.up_proj.weight"][7, 7] += 1
    before = model.stat()
    with model.open("r+b") as file:
        file.write(write_gguf(tmp_path / "tuned.gguf", weights=weights).read_bytes())
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert model.stat().st_size == before.st_size
    assert life(model=model)[0] == 0


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 2
    path.write_bytes(data)


DAMAGE = {
    "body": lambda pages: flip(pages[2], -1),
    "version": lambda pages: flip(pages[2], 7),
    "cut short": lambda pages: os.truncate(pages[2], 5000),
    "another page": lambda pages: shutil.copy(pages[1], pages[2]),
    "pipe": lambda pages: (pages[2].unlink(), os.mkfifo(pages[2])),
    "all the rest": lambda pages: [path.write_bytes(bytes(PAGE_FILE)) for path in pages[2:]],
}


def test_damage_costs_one_recompute(cache, life):
    _, cold = life()
    for name, harm in DAMAGE.items():
        harm(pages_in(cache))
        (cache / "brisk-kv/ledger").write_text("nonsense")
        assert life() == (2 * PAGE, cold), name
        assert life() == (5 * PAGE, cold), name


def test_lowering_the_cap_evicts_ends_and_spares_strangers(cache, life):
    (cache / "brisk-kv").mkdir(parents=True)
    names = ["a" * 64 + ".kv", "brisk-kv/notes.kv", f"brisk-kv/{'a' * 64}.kv.bak"]
    for name in names:
        (cache / name).write_bytes(bytes(100))
        os.utime(cache / name, (1, 1))
    link = cache / f"brisk-kv/{'b' * 64}.kv"
    link.symlink_to(cache / names[0])
    life()
    assert life("--cache-dir-size", f"{PAGE_ROOM * 3.6 // 1024:.0f}K")[0] == 3 * PAGE
    assert link.is_symlink()
    assert all((cache / name).read_bytes() == bytes(100) for name in names)
    assert stat.S_IMODE((cache / "brisk-kv").stat().st_mode) == 0o700


@pytest.mark.threaded
def test_two_processes_share_one_cap(brisk, tiny_model, cache, life):
    cap = 24 * PAGE_ROOM
    flags = "--cache-dir", cache, "--cache-dir-size", f"{cap // 1024}K", "-t", 1
    prompts = [make_tokens(3 * PAGE + 5, seed) for seed in range(12)]
    with (
        serve(brisk, tiny_model, *flags) as first,
        serve(brisk, tiny_model, *flags) as second,
        ThreadPoolExecutor(2) as threads,
    ):
        _, cold = complete(first)
        wait_until(lambda: len(pages_in(cache)) == 5)
        assert complete(second) == (5 * PAGE, cold)
        replies = threads.map(
            lambda server, order: [complete(server, prompt)[1] for prompt in prompts[::order]],
            (first, second),
            (1, -1),
        )
        assert next(replies) == next(replies)[::-1]
    assert cap * 0.8 < room_taken(cache) <= cap


def test_kill_leaves_only_what_can_be_used(brisk, tiny_model, cache, life):
    prompt = make_tokens(20 * PAGE + 1)
    with launch([brisk, "serve", tiny_model, "--port", 0, "--cache-dir", cache]) as server:
        connection = server.send(COMPLETIONS, {"prompt": prompt, "max_tokens": 1})
        wait_until(lambda: pages_in(cache))
        server.process.send_signal(signal.SIGKILL)
        server.process.wait()
        connection.close()
    saved = len(pages_in(cache))
    (cache / "brisk-kv/incoming").write_bytes(bytes(2 * PAGE_FILE))
    with serve(brisk, tiny_model) as server:
        _, plain = complete(server, prompt)
    assert life(prompt=prompt) == (saved * PAGE, plain)
    assert life(prompt=prompt) == (20 * PAGE, plain)
    assert not (cache / "brisk-kv/incoming").exists()


def test_saving_resumes_after_failed_writes(brisk, tiny_model, cache, life):
    with serve(brisk, tiny_model, "--cache-dir", cache) as server:
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (PAGE_FILE // 2, limits[1]))
        _, cold = complete(server)
        wait_until(lambda: "saving nothing for now" in server.log() and server.is_idle())
        assert not pages_in(cache)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        shutil.rmtree(cache)
        assert complete(server)[1] == cold
        assert server.log().count("saving nothing for now") == 1
    assert life() == (5 * PAGE, cold)


def test_refusals(brisk, tiny_model, tmp_path, cache, life):
    def refusal(*flags):
        command = [brisk, "run", tiny_model, "Hi", *flags]
        done = subprocess.run(command, input="", capture_output=True, text=True, check=False)
        assert done.returncode in (1, 2)
        return done.stderr

    life()
    assert "give it a larger size" in refusal("--cache-dir", cache, "--cache-dir-size", "8K")
    assert len(pages_in(cache)) == 5
    assert "Not a directory" in refusal("--cache-dir", tiny_model)
    assert "no cache directory" in refusal("--cache-dir-size", "1G")
    (tmp_path / "brisk-kv").symlink_to(cache)
    assert "it is a file or a link" in refusal("--cache-dir", tmp_path)


# What pages hash to, by KV_ARITHMETIC_VERSION and kernel set; other tests hold the remaining sets
# to these. If pages are meant to change, raise the version in src/plan/backend.h and record anew.
RECORDED = {
    (2, "scalar"): "2b419e3a93d7d150",
    (2, "avx2"): "2b419e3a93d7d150",
    (2, "avx512-zen"): "885d34a85c5402b8",
}
VARIANTS = ["Q4_0", "Q4_K_M", "Q5_1 -ctk q8_0", "Q8_0 -ctv q8_0", "F16", "BF16"]


@pytest.mark.parametrize("kernels", sorted({kernels for _, kernels in RECORDED}))
def test_pages_change_only_with_the_arithmetic_version(brisk, tmp_path, pytestconfig, kernels):
    header = (pytestconfig.rootpath / "src/plan/backend.h").read_text()
    version = int(header.split("KV_ARITHMETIC_VERSION = ")[1].split()[0])
    config = make_config("qwen3", hidden_size=256, intermediate_size=256, head_dim=64)
    model = write_folder(tmp_path / "model", config)
    digest = hashlib.sha256()
    for index, flags in enumerate(VARIANTS):
        cache = tmp_path / str(index)
        command = [brisk, "run", model, "0123456789" * 31, "-n", "1", "--kernels", kernels]
        command += ["--cache-dir", cache, "--quant", *flags.split()]
        done = subprocess.run(command, input="", capture_output=True, errors="replace", check=False)
        if "this CPU can run" in done.stderr:
            pytest.skip(f"this CPU cannot run {kernels} kernels")
        assert len(pages_in(cache)) == 5, done.stderr
        for path in pages_in(cache):
            digest.update(path.read_bytes()[64:])
    assert RECORDED.get((version, kernels)) == digest.hexdigest()[:16]
