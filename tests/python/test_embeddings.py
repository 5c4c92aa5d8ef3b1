"""Embeddings and reranking, against what sentence-transformers gave (record_embeddings.py)."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import openai
import pytest
import tiny_embedding as tiny
import tiny_families
from conftest import ROOT
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from safetensors.numpy import load_file, save_file
from serving import CHAT, COMPLETIONS, HELLO, PATIENCE, serve, wait_until
from tiny_embedding import LONG_QUERY, LONG_TEXT, POSITIONS, QUERY, TEXTS, USUAL_TOKENS
from tiny_families import FAMILIES

RECORDED = np.load(ROOT / "tests/data/embeddings.npz")
EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
ALL_TEXTS = [*TEXTS, LONG_TEXT]
CUT = {"truncate_prompt_tokens": -1}
DEVICES = {"cpu": [], "reference": ["--kernels", "reference"], "cuda": ["--device", "cuda"]}


def vectors(server, texts, **body):
    data = server.post(EMBED, input=texts, **body)["data"]
    assert [item["index"] for item in data] == list(range(len(data)))
    return np.array([item["embedding"] for item in data], np.float32)


def unit(rows):
    rows = np.asarray(rows, np.float64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def least_cosine(rows, wanted):
    return (unit(rows) * unit(wanted)).sum(1).min()


def scores(server, query, documents, **body):
    results = server.post(RERANK, query=query, documents=documents, **body)["results"]
    return [item["relevance_score"] for item in sorted(results, key=lambda item: item["index"])]


def recorded_pairs(server):
    long_pairs = scores(server, LONG_QUERY, [TEXTS[0], LONG_TEXT], **CUT)
    return np.array(scores(server, QUERY, ALL_TEXTS, **CUT) + long_pairs)


def refusal(server, path, body):
    status, reply = server.ask(path, body)
    assert status == 400, reply
    return reply["error"]["message"]


def failure(brisk, *words):
    command = [str(word) for word in (brisk, *words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, input="")
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny.write_bert(tmp_path_factory.mktemp("embedder") / "bert")


@pytest.fixture(scope="module")
def embedder(brisk, bert):
    with serve(brisk, bert) as server:
        yield server


@pytest.fixture(scope="module")
def reranker(brisk, tmp_path_factory):
    with serve(brisk, tiny.write_bert(tmp_path_factory.mktemp("reranker"), None)) as server:
        yield server


@pytest.fixture(params=DEVICES)
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("emulated_gpu")
    return DEVICES[request.param]


# ---- Arithmetic ----


def test_bert_matches(brisk, bert, device):
    with serve(brisk, bert, *device) as server:
        rows = vectors(server, ALL_TEXTS, normalize=False, **CUT)
    assert np.abs(rows - RECORDED["bert-mean"]).max() < 5e-3


def test_bert_reranks(brisk, tmp_path, device):
    with serve(brisk, tiny.write_bert(tmp_path, None), *device) as server:
        assert np.abs(recorded_pairs(server) - RECORDED["bert-rank"]).max() < 1e-3


def test_qwen_matches(brisk, tmp_path, device):
    count = len(TEXTS) + (not device)  # the long text is too slow on the others
    with serve(brisk, tiny.write_qwen(tmp_path), *device) as server:
        rows = vectors(server, ALL_TEXTS[:count])
    assert np.abs(rows - RECORDED["qwen-last"][:count]).max() < 2e-3


@pytest.mark.parametrize(
    ("name", "write", "flags", "cosine"),
    [
        ("bert-cls", lambda path: tiny.write_bert(path, "cls_token"), [], 0.99999),
        ("bert-cls", tiny.write_bert, ["--pooling", "cls"], 0.99999),
        ("bert-mean", tiny.write_bert, ["--quant", "Q8_0"], 0.999),
        ("bert-mean", tiny.write_bert_gguf, ["-c", USUAL_TOKENS], 0.99999),
        ("qwen-last", tiny.write_qwen_gguf, [], 0.99999),
        ("qwen-mean", tiny.write_qwen, ["--embedding", "--pooling", "mean"], 0.99999),
    ],
)
def test_other_poolings_and_formats(brisk, tmp_path, name, write, flags, cosine):
    with serve(brisk, write(tmp_path / "model"), *flags) as server:
        assert least_cosine(vectors(server, ALL_TEXTS, **CUT), RECORDED[name]) > cosine
        assert "warning" not in server.log()


def test_a_gguf_reranker_gives_logits(brisk, tmp_path):
    with serve(brisk, tiny.write_bert_gguf(tmp_path / "m.gguf", ranks=True)) as server:
        squashed = 1 / (1 + np.exp(-recorded_pairs(server)))
    assert np.abs(squashed - RECORDED["bert-rank"]).max() < 1e-3


@pytest.mark.parametrize("write", [tiny.write_qwen_judge, tiny.write_qwen_judge_gguf])
def test_qwen_reranks(brisk, tmp_path, write):
    flags = ["--rerank"] * (write is tiny.write_qwen_judge)
    with serve(brisk, write(tmp_path / "model"), *flags) as server:
        assert np.abs(scores(server, QUERY, TEXTS) - RECORDED["qwen-rank"]).max() < 2e-3


def test_qwen_reranks_with_its_own_head_only(brisk, tmp_path):
    file = tiny.write_qwen_judge(tmp_path) / "model.safetensors"
    (tmp_path / "config.json").write_text(
        json.dumps(tiny.QWEN_JUDGE | {"tie_word_embeddings": False})
    )
    assert "yes and no" in failure(brisk, "serve", tmp_path, "--port", 0, "--rerank")
    weights = load_file(file)
    yes, no = weights["model.embed_tokens.weight"][-2:]
    save_file(weights | {"score.weight": (no - yes)[None]}, file)
    with serve(brisk, tmp_path, "--rerank") as server:
        assert np.abs(scores(server, QUERY, TEXTS) - (1 - RECORDED["qwen-rank"])).max() < 2e-3


@pytest.mark.real_model
@pytest.mark.parametrize("name", [tiny.REAL_EMBEDDER, tiny.REAL_RERANKER])
def test_real_models_need_no_flags(brisk, name):
    try:
        snapshot_download(name, allow_patterns=["config.json"])
    except (HfHubHTTPError, LocalEntryNotFoundError) as refused:
        pytest.skip(f"{name} cannot be downloaded: {refused}")
    with serve(brisk, name) as server:
        if name == tiny.REAL_EMBEDDER:
            assert least_cosine(vectors(server, ALL_TEXTS, **CUT), RECORDED["real-mean"]) > 0.9999
        else:
            assert np.abs(recorded_pairs(server) - RECORDED["real-rank"]).max() < 0.02


# ---- Sharing the model ----


@pytest.mark.threaded
@pytest.mark.parametrize("write", [tiny.write_bert, tiny.write_qwen])
def test_company_changes_no_bit(brisk, tmp_path, write):
    texts = [*TEXTS, LONG_TEXT[:900], LONG_TEXT[:1100]]
    orders = [np.random.RandomState(seed).randint(len(texts), size=6) for seed in range(4)]
    with serve(brisk, write(tmp_path), "--pooling", "mean") as server, ThreadPoolExecutor() as pool:
        alone = np.concatenate([vectors(server, text, **CUT) for text in texts])
        mixed = pool.map(lambda order: vectors(server, [texts[i] for i in order], **CUT), orders)
        for order, rows in zip(orders, mixed, strict=True):
            assert np.array_equal(rows, alone[order])


def waiting_texts(server):
    return server.ask("/doctor")[1]["waiting"]


@pytest.mark.threaded
@pytest.mark.parametrize(
    ("write", "large"),
    [(tiny.write_bert, [[9] * 100] * 2000), (tiny.write_qwen, [[9] * 600] * 300)],
)
def test_a_large_request_lets_others_by_and_can_be_left(brisk, tmp_path, write, large):
    with serve(brisk, write(tmp_path), "--kernels", "reference") as server:
        wanted = vectors(server, large[:1])
        with closing(server.send(EMBED, {"input": large})):
            wait_until(lambda: waiting_texts(server) > 0)
            assert np.array_equal(vectors(server, [large[0], [9]])[:1], wanted)
            assert waiting_texts(server) > len(large) / 2
        wait_until(lambda: "cancelled by the client" in server.log())
        assert waiting_texts(server) == 0
        assert np.array_equal(vectors(server, large[:1]), wanted)


# ---- The API ----


def test_the_openai_client(embedder):
    create = embedder.client().embeddings.create
    packed = create(model="any", input=TEXTS)  # it asks for base64
    spelled = create(model="any", input=TEXTS, encoding_format="float")
    rows = np.array([item.embedding for item in packed.data], np.float32)
    assert np.array_equal(rows, np.array([item.embedding for item in spelled.data], np.float32))
    assert np.abs(rows - unit(RECORDED["bert-mean"][:-1])).max() < 1e-3
    ids = [tiny.wordpiece().encode(text).ids for text in TEXTS]
    assert packed.usage.prompt_tokens == packed.usage.total_tokens == sum(map(len, ids))
    assert packed.model == "bert"
    assert create(model="any", input=ids).data == packed.data
    assert create(model="any", input=ids[0]).data == packed.data[:1]
    assert create(model="any", input=TEXTS[0]).data == packed.data[:1]
    short = [item.embedding for item in create(model="any", input=TEXTS, dimensions=10).data]
    assert np.abs(short - unit(rows[:, :10])).max() < 1e-6
    with pytest.raises(openai.BadRequestError) as raised:
        create(model="any", input=["short", LONG_TEXT])
    assert raised.value.code == "context_length_exceeded"
    length = len(tiny.wordpiece().encode(LONG_TEXT))
    assert f"input[1] has {length} tokens" in raised.value.message
    assert f"is {USUAL_TOKENS} tokens" in raised.value.message


def test_cutting_keeps_the_closing_token(embedder):
    cut = vectors(embedder, "the cat and the mat", truncate_prompt_tokens=4)
    assert np.array_equal(cut, vectors(embedder, "the cat"))


def test_llama_servers_routes(embedder):
    wanted = embedder.post(EMBED, input="a")["data"][0]["embedding"]
    assert embedder.post("/embeddings", input="a")["data"][0]["embedding"] == wanted
    for path in ("/embedding", "/embeddings"):
        assert embedder.post(path, content="a") == [{"index": 0, "embedding": [wanted]}]
    ids = embedder.post("/tokenize", content="the Berlin", add_special=True)["tokens"]
    assert ids == tiny.wordpiece().encode("the Berlin").ids
    assert embedder.post("/detokenize", tokens=ids[1:-1])["content"] == " the berlin"


def test_rerank_replies(reranker):
    reply = reranker.post(RERANK, query=QUERY, documents=TEXTS)
    order = np.argsort(-RECORDED["bert-rank"][: len(TEXTS)])
    assert [item["index"] for item in reply["results"]] == list(order)
    assert [item["document"]["text"] for item in reply["results"]] == [TEXTS[i] for i in order]
    tokens = sum(len(tiny.wordpiece().encode(QUERY, text)) for text in TEXTS)
    assert reply["usage"]["total_tokens"] == tokens
    best = [{key: item[key] for key in ("index", "relevance_score")} for item in reply["results"]]
    body = {"query": QUERY, "documents": [{"text": text} for text in TEXTS], "top_n": 2}
    for path in ("/rerank", "/reranking", "/v1/reranking", "/v2/rerank"):
        assert reranker.post(path, **body, return_documents=False)["results"] == best[:2]


def test_bad_requests_name_their_fault(embedder, reranker):
    for body, named in [
        ({}, "input"),
        ({"input": []}, "from 1 to"),
        ({"input": ["a"] * 9000}, "from 1 to"),
        ({"input": ["a", []]}, "input[1] must come to at least one token"),
        ({"input": ["a", None]}, "input[1]"),
        ({"input": [[1, "a"]]}, "input[0][1]"),
        ({"input": [[5], [99999]]}, "input[1] has token 99999"),
        ({"input": "a", "dimensions": 65}, "from 1 to 64"),
        ({"input": "a", "encoding_format": "int8"}, "encoding_format"),
        ({"input": "a", "truncate_prompt_tokens": 2}, "no room"),
        ({"input": "a", "truncate_prompt_tokens": 9999}, "at most the context"),
    ]:
        assert named in refusal(embedder, EMBED, body)
    for body, named in [
        ({"documents": ["a"]}, "query"),
        ({"query": "a", "documents": "a"}, "documents"),
        ({"query": "a", "documents": ["a", {"title": "b"}]}, "documents[1]"),
        ({"query": "a", "documents": ["a", "b", LONG_TEXT]}, "documents[2] has"),
        ({"query": "a", "documents": ["a"], "top_n": -1}, "top_n"),
    ]:
        assert named in refusal(reranker, RERANK, body)


def test_the_other_routes_work_or_refuse(embedder, reranker):
    generating = [CHAT, COMPLETIONS, "/v1/responses", "/v1/messages", "/v1/messages/count_tokens"]
    for path in [*generating, "/completion", "/infill", "/apply-template", RERANK]:
        assert "at /v1/embeddings" in refusal(embedder, path, {"messages": HELLO})
    assert "at /v1/rerank" in refusal(reranker, EMBED, {"input": "a"})
    for path in ("/health", "/props", "/slots", "/doctor"):
        assert embedder.ask(path)[0] == 200
    [listed] = embedder.ask("/v1/models")[1]["data"]
    assert (listed["max_model_len"], listed["meta"]["n_embd"]) == (USUAL_TOKENS, 64)
    assert "nan" not in embedder.scrape().lower()


def test_a_chat_model_embeds_only_if_asked(brisk, tiny_model):
    with serve(brisk, tiny_model) as server:
        assert "--embeddings" in refusal(server, EMBED, {"input": "a"})
        assert "to rerank" in refusal(server, RERANK, {"query": "a", "documents": ["b"]})
    with serve(brisk, tiny_model, "--embeddings") as server:
        assert vectors(server, "a").shape == (1, 128)
        assert "without --embeddings" in refusal(server, CHAT, {"messages": HELLO})
    assert "cannot rerank" in failure(brisk, "serve", tiny_model, "--port", 0, "--rerank")


@pytest.mark.parametrize("name", ["qwen3.5", "gemma4"])
def test_recurrent_and_windowed_models_embed_alike_in_company(brisk, tmp_path, name):
    texts = [TEXTS[0], LONG_TEXT[:700], TEXTS[1], LONG_TEXT[1:700]]
    model = tiny_families.write_folder(tmp_path, FAMILIES[name])
    with serve(brisk, model, "--embeddings") as server:
        alone = np.concatenate([vectors(server, text) for text in texts])
        assert np.array_equal(vectors(server, texts), alone)
    assert len(np.unique(alone, axis=0)) == len(texts)


def test_the_other_commands_refuse(brisk, bert, tmp_path):
    text = bert / "config.json"
    for command, *words in [
        ["run", "hi"],
        ["bench"],
        ["quantize", "Q8_0", tmp_path / "out.gguf"],
        ["perplexity", "-f", text],
    ]:
        assert "is for embedding or reranking" in failure(brisk, command, bert, *words)


def test_what_cannot_be_followed_is_refused(brisk, tmp_path):
    def refused(*flags):
        return failure(brisk, "serve", tmp_path, "--port", 0, *flags)

    tiny.write_bert(tmp_path)
    assert f"only {POSITIONS} tokens" in refused("-c", POSITIONS + 1)
    assert "one label" in refused("--rerank")
    tiny.write_modules(tmp_path, 64, "mean_tokens", "Dense")
    assert '"Dense" module' in refused()
    tiny.write_modules(tmp_path, 64, "max_tokens")
    assert "pooling that is not supported" in refused()
    tiny.write_json(tmp_path / "modules.json", [{"type": "Pooling", "path": "1_Pooling/../.."}])
    assert "outside the model's" in refused()
    for change, named in [
        ({"hidden_size": 128}, "does not suit"),
        ({"num_hidden_layers": 3}, "layer.2.attention.self.query.weight is missing"),
        ({"num_attention_heads": 5}, "5 heads"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
    ]:
        (tiny.write_bert(tmp_path) / "config.json").write_text(json.dumps(tiny.BERT | change))
        assert named in refused()
    file = tiny.write_bert(tmp_path) / "model.safetensors"
    empty = {"embeddings.token_type_embeddings.weight": np.zeros((0, 64), np.float32)}
    save_file(load_file(file) | empty, file)
    assert "is 0 x 64" in refused()
