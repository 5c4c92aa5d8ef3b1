"""Downloads from a mock hub on loopback, into a cache shared with huggingface_hub."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import huggingface_hub
import pytest

REPO = "owner/repo"
PAGE = 4
WEIGHTS = bytes(range(256)) * 400
FOLDER = {
    "config.json": b"{}",
    "generation_config.json": b"{ }",
    "tokenizer.json": b"{  }",
    "tokenizer_config.json": b'{"chat_template": ""}',
    "model.safetensors": b"\2\0\0\0\0\0\0\0{}" + WEIGHTS,
}
EXTRAS = ["README.md", "pytorch_model.bin", "consolidated.safetensors", "onnx/model.safetensors"]
SHARDS = [f"Q8_0/m-Q8_0-0000{i}-of-00002.gguf" for i in (1, 2)]
GGUFS = ["m-Q4_K_M.gguf", "m.q4_0.gguf", "m #1-UD-Q2_K_XL.gguf", "mmproj-F16.gguf", *SHARDS]


def is_large(name):
    return name.endswith((".gguf", ".safetensors"))


def blob_name(name, data):
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None, limit=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:limit])

    def send_tree(self, hub, query):
        items = []
        for name, data in hub.files.items():
            item = {"type": "file", "path": name, "size": len(data), "oid": blob_name("", data)}
            if is_large(name):
                item["lfs"] = {"oid": blob_name(name, data), "size": len(data), "pointerSize": 1}
            items.append(item | hub.listed.get(name, {}))
        first = int(parse_qs(query).get("cursor", [0])[0])
        link = f'<{hub.url}{urlsplit(self.path).path}?cursor={first + PAGE}>; rel="next"'
        more = {"Link": link} if first + PAGE < len(items) else {}
        self.reply(200, json.dumps(items[first : first + PAGE]).encode(), more)

    def send_file(self, hub, name):
        data = hub.served.get(name, hub.files[name])
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        hub.downloads.append((name, start))
        headers = {"ETag": blob_name(name, data), "X-Repo-Commit": hub.commit}
        if start and hub.ranges:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            self.reply(206, data[start:], headers, hub.limit)
        else:
            self.reply(200, data, headers, hub.limit)

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.tokens.append((self.server.server_port, self.headers.get("Authorization")))
        if hub.refusal:
            self.reply(*hub.refusal)
        elif "/resolve/" in url.path and hub.redirect and self.server is hub.servers[0]:
            self.reply(302, headers={"Location": hub.storage_url + self.path})
        elif "/resolve/" in url.path:
            self.send_file(hub, unquote(url.path.split("/", 5)[5]))
        elif "/tree/" in url.path:
            self.send_tree(hub, url.query)
        else:
            self.reply(200, json.dumps({"id": REPO, "sha": hub.commit}).encode())

    do_HEAD = do_GET


class Hub:
    def __init__(self, driver, home):
        self.driver, self.home = driver, home
        self.folder = home / "hub/models--owner--repo"
        self.files, self.commit = {"m.gguf": WEIGHTS}, "a" * 40
        self.listed, self.served = {}, {}  # lies about a file, in the listing and in its bytes
        self.refusal, self.limit, self.ranges, self.redirect = None, None, True, False
        self.downloads, self.tokens = [], []
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01]).start()

    def start(self, model=REPO, mode="", **variables):
        env = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        env |= {"HF_ENDPOINT": self.url + "/", "HF_HOME": str(self.home)} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self.driver, model, mode], env=env, cwd=self.home, **pipes)

    def get(self, *args, **variables):
        process = self.start(*args, **variables)
        path, self.progress = process.communicate(timeout=60)
        assert process.returncode == 0, self.progress
        return Path(path.strip())

    def fail(self, *args, **variables):
        process = self.start(*args, **variables)
        _, lines = process.communicate(timeout=60)
        assert process.returncode == 1
        return lines.splitlines()[-1]

    def leave_partial(self, data):
        (self.folder / "blobs").mkdir(parents=True)
        (self.folder / "blobs" / f"{blob_name('m.gguf', WEIGHTS)}.incomplete").write_bytes(data)


@pytest.fixture
def hub(build_dir, tmp_path):
    mock = Hub(build_dir / "tests/hub", tmp_path)
    yield mock
    for server in mock.servers:
        server.shutdown()
        server.server_close()


def test_a_folder_gets_only_what_it_needs_and_then_needs_no_network(hub):
    hub.files = FOLDER | dict.fromkeys(EXTRAS, b"x")
    path = hub.get()
    assert {file.name: file.read_bytes() for file in path.iterdir()} == FOLDER
    assert hub.progress.endswith("model.safetensors 102410/102410\n")
    hub.tokens.clear()
    assert hub.get() == hub.get("hf.co/" + REPO) == path
    assert not hub.tokens
    assert "--quant Q8_0" in hub.fail(REPO + ":Q8_0")

    cache = hub.home / "hub"
    theirs = huggingface_hub.snapshot_download(
        REPO, cache_dir=cache, local_files_only=True, allow_patterns=list(FOLDER)
    )
    assert Path(theirs) == path
    assert not huggingface_hub.scan_cache_dir(cache).warnings


@pytest.mark.parametrize("with_tree", [True, False])
@pytest.mark.parametrize("lost", ["tokenizer.json", "model.safetensors"])
def test_their_cache_is_used_only_when_whole(hub, with_tree, lost):
    hub.files = FOLDER
    cache = hub.home / "hub"
    path = Path(
        huggingface_hub.snapshot_download(REPO, cache_dir=cache, endpoint=hub.url, token=False)
    )
    if not with_tree:
        shutil.rmtree(hub.folder / "trees", ignore_errors=True)
    hub.tokens.clear()
    hub.downloads.clear()
    assert hub.get() == path
    assert not hub.tokens
    (path / lost).resolve().unlink()
    assert "HF_HUB_OFFLINE" in hub.fail(HF_HUB_OFFLINE="1")
    assert (hub.get() / lost).read_bytes() == FOLDER[lost]
    assert hub.downloads == [(lost, 0)]


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [("", GGUFS[:1]), (":Q4_0", GGUFS[1:2]), (":ud-q2_k_xl", GGUFS[2:3]), (":q8_0", SHARDS)],
)
def test_choosing_a_quant(hub, suffix, expected):
    hub.files = {name: name.encode() for name in GGUFS}
    assert hub.get(REPO + suffix).read_text() == expected[0]
    assert [name for name, _ in hub.downloads] == [*expected, "mmproj-F16.gguf"]


def test_quants_that_are_not_there(hub):
    hub.files = {name: name.encode() for name in GGUFS[1:-1]}
    assert hub.get().name == "m.q4_0.gguf"
    assert hub.fail(REPO + ":F16").endswith("has no F16; it offers Q2_K_XL, Q8_0, q4_0")
    assert f"lacks the shard {SHARDS[1]}" in hub.fail(REPO + ":Q8_0")


def test_updates_reuse_blobs_and_leave_old_quants_usable(hub):
    hub.files = {name: name.encode() for name in GGUFS}
    first, other = hub.get(), hub.get(REPO + ":Q8_0")
    hub.commit = "b" * 40
    hub.downloads.clear()
    assert hub.get() == first
    assert hub.get(REPO, "refresh").parent.name == hub.commit
    assert not hub.downloads
    hub.refusal = (503,)
    assert hub.get(REPO + ":Q8_0") == other


@pytest.mark.parametrize(
    ("partial", "ranges", "starts"),
    [
        (WEIGHTS[:1000], True, [1000]),
        (WEIGHTS[:1000], False, [1000]),
        (bytes(1000), True, [1000, 0]),
        (WEIGHTS, True, []),
        (WEIGHTS + b"x", True, [0]),
    ],
    ids=["resumed", "range ignored", "damaged", "whole", "too long"],
)
def test_resuming(hub, partial, ranges, starts):
    hub.leave_partial(partial)
    hub.ranges = ranges
    assert hub.get().read_bytes() == WEIGHTS
    assert [start for _, start in hub.downloads] == starts


def test_dropped_connections_and_cancelling(hub):
    assert "cancelled" in hub.fail(REPO, "cancel")
    hub.limit = 40000
    assert hub.get().read_bytes() == WEIGHTS
    assert [start for _, start in hub.downloads][-2:] == [40000, 80000]


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
@pytest.mark.parametrize("extra", [b"", b"more"])
def test_wrong_bytes_are_never_cached(hub, name, extra):
    hub.files, hub.served = FOLDER, {name: b"!" + FOLDER[name][1:] + extra}
    assert f"{name} does not match its checksum" in hub.fail()
    assert "not wholly in the cache" in hub.fail(HF_HUB_OFFLINE="true")


def test_waits_for_another_download(hub):
    lock = hub.home / "hub/.locks/models--owner--repo" / f"{blob_name('m.gguf', WEIGHTS)}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = hub.start()
        assert [process.stderr.readline() for _ in range(2)] == ["m.gguf 0/102400\n"] * 2
        assert not hub.downloads
    assert Path(process.communicate(timeout=60)[0].strip()).read_bytes() == WEIGHTS


@pytest.mark.parametrize("from_file", [False, True])
def test_the_token_goes_only_to_the_hub(hub, from_file):
    hub.redirect = True
    (hub.home / "token").write_text("saved\n")
    hub.get(HF_TOKEN="" if from_file else "given")
    hub_port, storage_port = (server.server_port for server in hub.servers)
    token = "Bearer saved" if from_file else "Bearer given"
    assert set(hub.tokens) == {(hub_port, token), (storage_port, None)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_token_saved_on_windows(hub, encoding):
    (hub.home / "token").write_bytes("saved\r\n".encode(encoding))
    hub.get()
    assert {token for _, token in hub.tokens} == {"Bearer saved"}


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("HF_HUB_CACHE", ""),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HOME", ".cache/huggingface/hub"),
    ],
)
def test_cache_location(hub, variable, below):
    path = hub.get(HF_HOME="", **{variable: str(hub.home / "place")})
    assert path.parents[3] == hub.home / "place" / below


def test_remote_names_stay_in_the_cache(hub):
    names = ["../../../../x.gguf", "a/../../../../../x.gguf", f"{hub.home}/x.gguf", "m.gguf"]
    hub.files = dict.fromkeys(names, b"x")
    hub.listed = {"m.gguf": {"lfs": {"oid": "../../../x.gguf"}}}
    assert "has no GGUF model" in hub.fail()
    hub.commit = "../../.."
    assert "not a model hub's" in hub.fail()
    assert not hub.downloads


@pytest.mark.parametrize(
    ("refusal", "token", "message"),
    [
        ((403, b"no", {"X-Error-Code": "GatedRepo"}), "secret", "is gated; accept its terms"),
        ((401,), "", "was not found on the hub"),
        ((404, b"no"), "secret", "was not found on the hub"),
        ((401,), "secret", "refused the access token"),
        ((503,), "", "HTTP 503"),
        ((200, b"<html>"), "", "not a model hub's"),
    ],
)
def test_refusals(hub, refusal, token, message):
    hub.refusal = refusal
    line = hub.fail(HF_TOKEN=token)
    assert message in line
    assert "secret" not in line


def test_no_room_and_no_connection(hub):
    hub.listed = {"m.gguf": {"size": 10**18}}
    assert "GB free; free some space" in hub.fail()
    assert "cannot reach the hub" in hub.fail(HF_ENDPOINT=hub.url.replace("http", "https"))


def test_mistyped_paths_do_not_reach_the_hub(hub):
    (hub.home / "models").mkdir()
    for path in ["m.gguf", "./a/b", "/a/b", "~/a", "a/b/c", "a/m.gguf", "models/llama", "a/", ""]:
        assert "no such file or folder" in hub.fail(path)
    assert hub.get("models") == Path("models")
    assert not hub.tokens


def test_pull_prints_the_path_and_plain_progress(hub, brisk):
    hub.files = {"m.gguf": WEIGHTS * 20}
    environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(hub.home)}
    result = subprocess.run([brisk, "pull", REPO], env=environment, capture_output=True, check=True)
    assert Path(result.stdout.decode().strip()).read_bytes() == WEIGHTS * 20
    assert b"downloading m.gguf: 100% of 2 MB" in result.stderr.splitlines()[-1]
    assert not {*b"\r\x1b"} & {*result.stderr}


def manage(brisk, hub, *arguments):
    variables = {"HF_HOME": str(hub.home), "HF_HUB_CACHE": ""}
    return subprocess.run(
        [brisk, *arguments], env=os.environ | variables, capture_output=True, text=True
    )


def test_downloads_are_listed_and_deleted(brisk, hub):
    assert manage(brisk, hub, "list").stdout == ""
    hub.files = {name: name.encode() + WEIGHTS for name in GGUFS}
    kept = hub.get(f"{REPO}:Q4_K_M")
    hub.get(f"{REPO}:Q8_0")
    hub.commit = "b" * 40
    hub.get(f"{REPO}:Q8_0", "refresh")
    rows = [line.split() for line in manage(brisk, hub, "list").stdout.splitlines()]
    assert rows == [
        ["400", "KiB", REPO],
        ["200", "KiB", f"{REPO}:{SHARDS[0]}"],
        ["100", "KiB", f"{REPO}:m-Q4_K_M.gguf"],
    ]

    assert "200 KiB" in manage(brisk, hub, "rm", rows[1][2]).stdout
    assert len(list((hub.folder / "blobs").iterdir())) == 2
    assert kept.read_bytes() == hub.files["m-Q4_K_M.gguf"]
    assert (kept.parent / "mmproj-F16.gguf").exists()
    assert not huggingface_hub.scan_cache_dir(hub.home / "hub").warnings
    assert hub.get(f"{REPO}:Q8_0").read_bytes() == hub.files[SHARDS[0]]

    assert manage(brisk, hub, "rm", REPO).returncode == 0
    assert not hub.folder.exists()


def test_deleting_takes_only_what_was_named(brisk, hub, tmp_path):
    model = hub.get()
    outside = tmp_path / "mine/m-Q8_0.gguf"
    outside.parent.mkdir()
    outside.write_bytes(WEIGHTS)
    (model.parent / "linked-Q5_0.gguf").symlink_to(outside)
    (hub.folder / "elsewhere").symlink_to(outside.parent)
    for name in [f"{REPO}:Q2_K", "owner/other", str(outside), "../hub", "owner/.."]:
        refused = manage(brisk, hub, "rm", name)
        assert refused.returncode == 1
        assert name in refused.stderr
    assert manage(brisk, hub, "rm", f"{REPO}:Q5_0").returncode == 0
    assert model.exists()
    assert manage(brisk, hub, "rm", REPO).returncode == 0
    assert outside.read_bytes() == WEIGHTS
