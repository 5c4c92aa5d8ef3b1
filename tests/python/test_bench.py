"""brisk bench: on a tiny model, on brisk's server, and on a mock server that misbehaves."""

import csv
import hashlib
import io
import json
import os
import signal
import statistics
import subprocess
import threading
from base64 import b64encode
from contextlib import suppress
from datetime import datetime
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image
from serving import CHAT, COMPLETIONS, PATIENCE, serve, wait_until
from tiling_cases import noise
from tiny_models import tokenizer_json
from tokenizers import Tokenizer

LLM_BENCH_COLUMNS = (
    "iteration,model,framework,device,pretrain_time(s),input_size,infer_count,generation_time(s),"
    "output_size,latency(ms),1st_latency(ms),2nd_avg_latency(ms),precision,max_rss_mem(MB),"
    "max_uss_mem(MB),max_shared_mem(MB),prompt_idx,1st_infer_latency(ms),2nd_infer_avg_latency(ms),"
    "num_beams,batch_size,tokenization_time,detokenization_time,result_md5,start,end"
)
PROMPTS = ["What is OpenVINO?", 'Say "naïve"\nagain']
PROMPT_LINES = [json.dumps({"prompt": prompt}, ensure_ascii=False) for prompt in PROMPTS]
ENVIRONMENT = os.environ | {"no_proxy": "127.0.0.1", "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def bench(brisk, tmp_path):
    """Words are split at spaces; the arguments after them are not."""

    def run(words, *arguments, status=0):
        command = [brisk, "bench", *words.split(), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text), strict=True))


def loads_of(done):
    return json.loads(done.stdout)["loads"]


# ---- A model in the same process ----


def test_llm_benchs_command_line(bench, tiny_model, tmp_path):
    (tmp_path / "prompts.jsonl").write_text("\n".join(PROMPT_LINES))
    words = "-pf prompts.jsonl -n 3 -d CPU -r results.csv -f openvino -ic 6 -rj r.json -od text"
    assert "-f openvino changes nothing" in bench(words, "-m", tiny_model).stderr
    text = (tmp_path / "results.csv").read_text()
    assert text.startswith(LLM_BENCH_COLUMNS + ",")
    rows = read_csv(text)
    expected = [(str(i), p) for i in range(4) for p in "01"]
    expected += [(name, p) for p in "01" for name in ("avg", "mini", "median")]
    assert [(row["iteration"], row["prompt_idx"]) for row in rows] == expected
    assert [name for name, value in rows[0].items() if not value] == ["why_empty"]

    tokenizer = Tokenizer.from_str(json.dumps(tokenizer_json()))
    for row in rows[:8]:
        assert int(row["input_size"]) == len(tokenizer.encode(PROMPTS[int(row["prompt_idx"])]).ids)
        assert (row["output_size"], row["cached_size"]) == ("6", "0")
        whole = float(row["1st_latency(ms)"]) + 5 * float(row["2nd_avg_latency(ms)"])
        assert 1000 * float(row["generation_time(s)"]) == pytest.approx(whole, abs=0.01)
        assert 0 < float(row["2nd_infer_avg_latency(ms)"]) < float(row["2nd_avg_latency(ms)"])
        elapsed = datetime.fromisoformat(row["end"]) - datetime.fromisoformat(row["start"])
        assert 1000 * elapsed.total_seconds() > whole
    timed = [float(row["2nd_avg_latency(ms)"]) for row in rows[2:8:2]]
    summaries = [float(row["2nd_avg_latency(ms)"]) for row in rows[8:11]]
    oracle = [statistics.mean(timed), min(timed), statistics.median(timed)]
    assert summaries == pytest.approx(oracle, abs=1e-4)

    perfdata = json.loads((tmp_path / "r.json").read_text())["perfdata"]
    assert perfdata["results"][2]["second_avg_latency"] == pytest.approx(timed[0], abs=1e-4)
    reply = (tmp_path / "text/load0_iteration1.txt").read_bytes()[:-1]
    assert perfdata["results"][2]["result_md5"] == [hashlib.md5(reply).hexdigest()]
    assert len({row["result_md5"] for row in rows[:8:2]}) == 1


@pytest.mark.threaded
def test_a_sweep_has_exactly_the_tokens_asked_for(bench, tiny_model):
    done = bench("--prefill 9 --decode 5,1 --depth 0,70 --streams 1,3 -n 2 --json", tiny_model)
    loads = loads_of(done)
    combinations = [(g, d, s) for g in (5, 1) for d in (0, 70) for s in (1, 3)]
    for load, (decode, depth, streams) in zip(loads, combinations, strict=True):
        counts = (load["prompt_tokens"], load["output_tokens"], load["requests"])
        assert counts == (9 + depth, decode, 2 * streams)
        assert depth <= load["cached_tokens"] <= (depth and depth + 4)  # text can match by chance
        assert {key for key, value in load.items() if value is None} == set(load["undefined"])
    assert loads[3]["undefined"] == {}
    assert loads[3]["label"] == "decode 5, depth 70, 3 streams"
    assert "only 1 token was asked for" in loads[-1]["undefined"]["second_token_ms"]


def test_host_time_by_part_and_drafts_only_on_real_prompts(bench, tiny_model, tmp_path):
    def load(words, *arguments):
        return loads_of(bench(f"-n 1 -ic 100 --json {words}", *arguments, "-m", tiny_model))[0]

    made_up = load("--prefill 40 --html page.html")
    names = ["schedule", "draft", "batch", "sample", "detokenize", "event"]
    parts = [made_up[f"host_{name}_us_per_token"] for name in names]
    assert 0 < sum(parts) <= 1.001 * made_up["host_us_per_token"]
    assert "microseconds a generated token" in (tmp_path / "page.html").read_text()
    assert made_up["drafted_tokens"] == load("--spec off -p", "a b " * 20)["drafted_tokens"] == 0
    real = load("-p", "a b " * 20)
    assert real["accepted_tokens"] <= real["drafted_tokens"] > 0


def test_a_list_of_prompts_is_a_chat_that_no_iteration_reuses(bench, tiny_model, tmp_path):
    (tmp_path / "chat.jsonl").write_text('{"prompt": "unused"}\n{"prompt": ["One", "Two"]}')
    rows = read_csv(bench("-pf chat.jsonl -pi 1 -ic 3 -bs 2 -n 1 --csv -m", tiny_model).stdout)
    assert (rows[1]["prompt_idx"], rows[1]["output_size"]) == ("1", "12")
    assert rows[0]["cached_size"] == rows[1]["cached_size"] != "0"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-d GPU", "no GPU can be used"),
        ("-c 64 --prefill 8,60 --decode 8", "prefill 60: this takes 68 tokens"),
        ("-pf kept", "kept is an input"),
        ("-rj ./kept", "two reports cannot both go"),
        ("--html kept/page.html", "kept"),
        ("-pf absent.jsonl", "cannot open absent.jsonl"),
    ],
)
def test_a_refusal_leaves_the_last_report(bench, tiny_model, tmp_path, words, message):
    (tmp_path / "kept").write_text(PROMPT_LINES[0])
    done = bench(f"-q -r kept {words}", "-m", tiny_model, status=1)
    assert message in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("kept", PROMPT_LINES[0])
    ]


def test_a_report_never_replaces_the_model(bench, tiny_model, tmp_path):
    (tmp_path / "copy.gguf").write_bytes(tiny_model.read_bytes())
    assert "is an input" in bench("copy.gguf -r ./copy.gguf", status=1).stderr


# ---- brisk's own server ----


def test_workloads_on_a_real_server(bench, brisk, tiny_model):
    with serve(brisk, tiny_model, "--api-key", "secret", "-a", "named") as server:
        common = f"--url {server.url} --prefill 6 --decode 8 -n 1 --json"
        assert "check --api-key" in bench(common, status=1).stderr
        common += " --api-key secret"
        cold = [loads_of(bench(common, "--prefill", 100))[1] for _ in range(2)]
        chat, agent = (
            loads_of(bench(common, "--workload", name, "--turns=3", "--depth=60", "--requests=4"))[
                0
            ]
            for name in ("chat", "agent")
        )
    assert all(load["cached_tokens"] < 0.1 * load["prompt_tokens"] for load in cold)
    assert (chat["requests"], chat["output_tokens"]) == (12, 8)
    assert 0.5 * chat["prompt_tokens"] < chat["cached_tokens"]
    computed = [load["prompt_tokens"] - load["cached_tokens"] for load in (chat, agent)]
    assert computed[1] < computed[0]


# ---- A mock server ----


def events(*chunks):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)


TOKEN = events({"choices": [{"text": "ab", "delta": {"content": "ab"}}]})
DONE = "data: [DONE]\n\n"


class MockHandler(BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.answer(200, json.dumps({"data": [{"id": self.server.model}]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        with suppress(ConnectionError):  # the benchmark may have given up
            self.answer(*self.server.reply(body))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) as server:
        server.address = f"127.0.0.1:{server.server_port}"
        server.model = "listed"
        server.requests = []
        server.reply = lambda body: (200, TOKEN * body["max_tokens"] + DONE)
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("form", "path"),
    [
        ("{}", COMPLETIONS),
        ("http://{}/v1/", COMPLETIONS),
        ("http://{}/v1/chat/completions", CHAT),
        ("http://me:hidden@{}/api/completions?key=hidden", "/api/completions?key=hidden"),
    ],
)
def test_url_forms_and_what_is_sent(bench, mock, form, path):
    done = bench("-n 0 --decode 2 --api-key hidden --json --url", form.format(mock.address))
    [(sent_path, key, body)] = mock.requests
    assert (sent_path, key, body["model"]) == (path, "Bearer hidden", "listed")
    assert (body["ignore_eos"], body["temperature"], body["max_tokens"]) == (True, 0, 2)
    assert len((body.get("prompt") or body["messages"][0]["content"]).split()) == 512
    assert "hidden" not in done.stdout + done.stderr
    assert "each chunk is taken for one" in done.stdout


def test_what_cannot_reach_the_server_is_refused(bench, mock):
    assert "give them to the server" in bench("-t 2 --url", mock.address, status=2).stderr
    done = bench("--url", mock.address, "--api-key", "key\r\n", status=1)
    assert "control character" in done.stderr
    assert "http or https" in bench("--url", f"ws://{mock.address}", status=1).stderr
    assert mock.requests == []


def test_only_a_server_with_timings_is_told_not_to_speculate(bench, mock):
    assert "Drafts" not in bench("-n 1 -ic 2 --url", mock.address).stdout
    timings = events({"choices": [], "timings": {"draft_n": 7, "draft_n_accepted": 5}})
    mock.reply = lambda body: (200, TOKEN * 2 + timings + DONE)
    assert "speculated on made-up text" in bench("-n 1 -ic 2 --url", mock.address).stdout
    table = bench("-n 1 -ic 2 -p Hello --url", mock.address).stdout
    assert table.split("Drafts")[1].splitlines()[1].split()[-2:] == ["7", "5"]
    limits = [body.get("speculative.n_max") for _, _, body in mock.requests]
    assert limits == [None, None, None, 0, None, None]


def test_a_chat_sends_the_replies_back(bench, mock):
    bench("--workload agent --turns 2 --decode 3 -n 0 -m mine --url", mock.address)
    first, second = (body["messages"] for _, _, body in mock.requests)
    assert [message["role"] for message in first] == ["system", "user"]
    assert second[:3] == [*first, {"role": "assistant", "content": "ababab"}]


def test_the_users_prompt_is_new_to_the_server_each_time(bench, mock):
    for _ in range(2):
        bench("-p Hello -ic 2 -n 1 --url", mock.address)
    prompts = {body["prompt"] for _, _, body in mock.requests}
    assert len(prompts) == 4
    assert all(prompt.endswith("\nHello") for prompt in prompts)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (400, '{"error": {"message": "no ignore_eos"}}', "(no ignore_eos); --end-token-stopping"),
        (404, '{"detail": "Not Found"}', "(Not Found); for a server that only chats"),
        (502, "<b>\x1b[31mdown", "HTTP 502 (<b>?[31mdown)"),
        (307, "", "HTTP 307"),
        (200, '{"choices": [{"text": "whole"}]}', "did not stream"),
        (200, TOKEN, "ended in mid-reply"),
        (200, TOKEN + events({"error": {"message": "no room"}}), "mid-reply: no room"),
        (200, "data: {oops\n\n", "not JSON"),
    ],
)
def test_a_servers_failure_is_one_line(bench, mock, status, body, message):
    mock.reply = lambda _: (status, body)
    done = bench("-q --streams 2 --url", mock.address, status=1)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert message in done.stderr


def test_an_interruption_shows_what_is_done_and_writes_nothing(brisk, mock, tmp_path):
    released = threading.Event()

    def stall_on_the_second_load(body):
        if body["max_tokens"] == 3:
            released.wait(PATIENCE)
        return 200, "" if released.is_set() else TOKEN * 2 + DONE

    mock.reply = stall_on_the_second_load
    command = [brisk, "bench", "--url", mock.address, "-n0", "--decode=2,3", "-r", tmp_path / "r"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(mock.requests) == 2)
        process.send_signal(signal.SIGINT)
        table = process.communicate(timeout=PATIENCE)[0]
    released.set()
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])
    assert "decode 2" in table
    assert "decode 3" not in table


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_gaps_have_reasons_in_every_format(bench, mock, tmp_path):
    mock.model = '=HYPERLINK("x");@a,</title><script>é'
    table = bench("--decode 1 -n 1 -r r.csv -rj r.json --html r.html --url", mock.address).stdout
    row = read_csv((tmp_path / "r.csv").read_text())[0]
    assert row["model"] == "'=HYPERLINK(\"x\");'@a,</title><script>é"
    assert json.loads((tmp_path / "r.json").read_text())["metadata"]["model"] == mock.model
    page = Page((tmp_path / "r.html").read_text())
    assert mock.model in page.text
    assert page.tags.count("svg") == 5
    assert not {"script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert row["2nd_avg_latency(ms)"] == ""
    assert "2nd_avg_latency(ms)" in row["why_empty"]
    assert all(
        "only 1 token was asked for" in text for text in (table, page.text, row["why_empty"])
    )


# ---- Images ----


@pytest.fixture
def media(tmp_path):
    """Writes set/p.jsonl, and returns its images as data URLs."""
    (tmp_path / "set/in").mkdir(parents=True)
    paths = {"png": tmp_path / "set/in/é.png", "jpeg": tmp_path / "b.jpg"}
    for path in paths.values():
        Image.fromarray(noise((60, 40))).save(path)
    lines = [{"prompt": ["One", "Two"], "media": ["in/é.png", str(paths["jpeg"])]}]
    lines += [{"prompt": "Alone", "media": "in/é.png"}, {"prompt": "Text", "media": None}]
    (tmp_path / "set/p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return [f"data:image/{k};base64,{b64encode(p.read_bytes()).decode()}" for k, p in paths.items()]


def test_images_go_to_a_server_after_fresh_words_and_with_a_fresh_salt(bench, mock, media):
    for _ in range(2):
        done = bench("-pf set/p.jsonl -pi 0 -n 1 -ic 1 --json --url", mock.address)
    bodies = [body for _, _, body in mock.requests]
    mark, *images, text = bodies[0]["messages"][0]["content"]
    assert [part["image_url"]["url"] for part in images] == media
    assert (len(mark["text"].split()), text["text"]) == (5, "One")
    assert bodies[1]["messages"][::2] == [
        *bodies[0]["messages"],
        {"role": "user", "content": "Two"},
    ]
    salts = [body["cache_salt"] for body in bodies]
    assert salts[::2] == salts[1::2]
    assert len(set(salts)) == 4
    assert "does not report" in loads_of(done)[0]["undefined"]["encode_ms"]


def test_a_large_image_is_sent_whole(bench, mock, media, tmp_path):
    photo = (tmp_path / "b.jpg").read_bytes() + bytes(7 << 20)
    (tmp_path / "b.jpg").write_bytes(photo)
    bench("-pf set/p.jsonl -pi 0 -n 0 -ic 1 --url", mock.address)
    url = mock.requests[0][2]["messages"][0]["content"][2]["image_url"]["url"]
    assert url.split(",")[1].encode() == b64encode(photo)


def test_a_report_never_replaces_an_image(bench, mock, media):
    assert "is an input" in bench("-pf set/p.jsonl -r b.jpg --url", mock.address, status=1).stderr


def test_every_iteration_encodes_its_images(bench, brisk, tiny_vision_model, media):
    words = "-pf set/p.jsonl -n 1 -ic 2 -bs 2"
    local = loads_of(bench(words, "--json", "-t", 1, "-m", tiny_vision_model))
    with serve(brisk, tiny_vision_model, "-t", 1) as server:
        remote = loads_of(bench(words, "--json", "--url", server.url))
        table = bench(words, "-pi", 1, "--disable-prompt-permutation", "--url", server.url).stdout
    for loads in (local, remote):
        two, one, none = [(load["image_tokens"], load["encoded_tiles"]) for load in loads]
        assert (two, none) == ((2 * one[0], 2 * one[1]), (0, 0))
        assert 0 < loads[1]["encode_ms"] < loads[1]["first_token_ms"]
    assert local[1]["encoded_tiles"] == remote[1]["encoded_tiles"] >= 1
    assert "\nImages " in table
    assert "the server had these images encoded" in table


# ---- Prompt files ----


@pytest.mark.parametrize(
    "saved",
    [
        "\r\n\r\n".join([*PROMPT_LINES, " "]).encode("utf-8-sig"),
        "\r\n".join(PROMPT_LINES).encode("utf-16"),
        b"".join(f"{line}\n".encode("utf-8-sig") for line in PROMPT_LINES),
        json.dumps([{"id": 1, "prompt": prompt} for prompt in PROMPTS], indent=2).encode(),
    ],
    ids=["windows", "utf-16", "joined", "array"],
)
def test_prompt_files_are_read_as_they_were_saved(bench, mock, tmp_path, saved):
    (tmp_path / "p.jsonl").write_bytes(saved)
    bench("-pf p.jsonl p.jsonl -n 0 -ic 1 --disable_prompt_permutation --url", mock.address)
    assert [body["prompt"] for _, _, body in mock.requests] == 2 * PROMPTS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Hello", "this is not a JSON object"),
        ('{"prompt": "open', "this is not valid JSON"),
        ('{"prompt": "a"', "this is not valid JSON"),
        ('{"text": "a"}', 'there is no "prompt"'),
        ('{"prompt": ""}', "'prompt' is empty"),
        ('{"prompt": ["a", 7]}', "'prompt[1]' must be a string"),
        ('{"prompt": "a", "media": "cat.png"}', "cannot open ./cat.png"),
        ('{"prompt": "a", "media": "p.jsonl"}', "./p.jsonl: the file's format is not recognised"),
        ('{"prompt": "a", "media": [7]}', "'media[0]' must be a string"),
    ],
)
def test_a_bad_line_is_named_by_its_number(bench, tiny_model, tmp_path, line, message):
    (tmp_path / "p.jsonl").write_text("\r\n".join([PROMPT_LINES[0], "", line, PROMPT_LINES[1]]))
    assert f"p.jsonl, line 3: {message}" in bench("-pf p.jsonl -m", tiny_model, status=1).stderr
