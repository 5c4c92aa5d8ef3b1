"""Images in chat requests: how they are given, fetched, refused and counted."""

import base64
import io
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest
from PIL import Image
from serving import CHAT, HELLO, PATIENCE, serve, wait_until
from tiling_cases import noise

SETTINGS = {"max_tokens": 2, "temperature": 0, "logprobs": True}
URL_FIELD = "messages[0].content[0].image_url.url"


def picture(width, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(noise((width, 30))).save(file, kind, **options)
    return file.getvalue()


def data_url(file, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(file).decode()}"


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def text(words):
    return {"type": "text", "text": words}


def user(*parts):
    return {"role": "user", "content": list(parts)}


PICTURE = picture(40)
FIRST, SECOND = image(data_url(PICTURE)), image(data_url(picture(41)))


class Host(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def do_GET(self):
        self.server.paths.append(self.path)
        route, _, rest = self.path[1:].partition("/")
        if route == "picture":
            self.answer(200, PICTURE, Content_Type="text/plain")
        elif route == "padded":
            self.answer(200, PICTURE + bytes(int(rest) << 20))
        elif route == "announced":
            self.answer(200, Content_Length=str(1 << 30))
        elif route == "broken":
            self.answer(200, PICTURE[:50], Content_Length=str(len(PICTURE)))
        elif route == "to":
            self.answer(302, b"moved", Location=unquote(rest))
        elif route == "loop":
            self.answer(307, Location="/loop")
        elif route == "stall":
            self.rfile.read(1)  # until the other side closes
            self.server.paths.append("closed")
        else:
            self.answer(404, b"a private page")

    def log_message(self, *arguments):
        pass


@contextmanager
def hosting():
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as host:
        host.address = f"127.0.0.1:{host.server_port}"
        host.url = f"http://{host.address}"
        host.paths = []
        threading.Thread(target=host.serve_forever, args=[0.005]).start()
        try:
            yield host
        finally:
            host.shutdown()


@pytest.fixture(scope="module")
def allowed():
    with pytest.MonkeyPatch.context() as patch, hosting() as host:
        patch.setenv("no_proxy", "*")
        yield host


@pytest.fixture(scope="module")
def forbidden():
    with hosting() as host:
        yield host


@pytest.fixture(scope="module")
def server(brisk, tiny_vision_model, allowed):
    hosts = ["--image-host", "127.0.0.1", "--image-host", allowed.address]
    with serve(brisk, tiny_vision_model, "-t", 1, *hosts) as running:
        yield running


def scores(server, *messages):
    reply = server.post(CHAT, messages=messages, **SETTINGS)
    return [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]


def refusal(server, *parts):
    status, reply = server.ask(CHAT, {"messages": [user(*parts)], **SETTINGS})
    assert status == 400, reply
    return reply["error"]


def test_every_way_to_give_an_image_means_the_same(server, allowed):
    plain = base64.b64encode(PICTURE).decode()
    urls = [
        plain,
        data_url(PICTURE, "image/jpeg"),
        data_url(picture(40, "WEBP", lossless=True), "application/octet-stream;charset=utf-8"),
        " DATA:;base64, " + base64.encodebytes(PICTURE).decode().replace("\n", "\r\n"),
        base64.urlsafe_b64encode(PICTURE).decode().rstrip("="),
        (base64.b64encode(PICTURE[:100]) + base64.b64encode(PICTURE[100:])).decode(),
        data_url(PICTURE + bytes(12 << 20)),
        f"{allowed.url}/picture",
        f"{allowed.url}/to/{quote('/picture', safe='')}",
    ]
    parts = [image(url) for url in urls] + [
        {"type": "image_url", "image_url": plain},
        {"type": "image_url", "image_url": {"url": plain, "detail": "low"}},
    ]
    expected = scores(server, user(FIRST, text("What?")))
    assert expected != scores(server, user(SECOND, text("What?")))
    assert [scores(server, user(part, text("What?"))) for part in parts] == [expected] * len(parts)


def test_order_matters(server):
    answer = {"role": "assistant", "content": "Yes"}
    chats = [
        [user(FIRST, SECOND, text("a"))],
        [user(SECOND, FIRST, text("a"))],
        [user(FIRST, text("a")), answer, user(SECOND, text("b"))],
        [user(SECOND, text("a")), answer, user(FIRST, text("b"))],
    ]
    assert len({tuple(scores(server, *chat)) for chat in chats}) == len(chats)


def metric(server, name):
    return next(float(s.split()[1]) for s in server.scrape().splitlines() if s.startswith(name))


def test_an_image_is_counted_and_encoded_once(server):
    def ask(*messages):
        return server.client().chat.completions.create(model="any", messages=messages, max_tokens=2)

    tiles_before = metric(server, "brisk_encoded_tiles_total")
    question = user(image(data_url(picture(50, "JPEG"))), text("What?"))
    first = ask(question)
    tokens, tiles = first.usage.prompt_tokens_details.image_tokens, first.timings["encoded_tiles"]
    assert 0 < tokens < first.usage.prompt_tokens
    assert tiles > 0
    assert 0 < first.timings["encode_ms"] <= first.timings["prompt_ms"]

    later = ask(question, {"role": "assistant", "content": "Noise"}, user(text("Sure?")))
    assert later.usage.prompt_tokens_details.image_tokens == tokens
    assert later.usage.prompt_tokens_details.cached_tokens >= tokens
    assert (later.timings["encoded_tiles"], later.timings["encode_ms"]) == (0, 0)
    assert metric(server, "brisk_encoded_tiles_total") == tiles_before + tiles
    assert metric(server, "brisk_encode_seconds_total") > 0

    options = {"include_usage": True}
    last = server.stream(CHAT, messages=[question], max_tokens=1, stream_options=options)[-1]
    assert last["usage"]["prompt_tokens_details"]["image_tokens"] == tokens
    assert "encode_ms" not in ask(*HELLO).timings
    assert server.ask("/props")[1]["modalities"]["vision"] is True


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (None, "is required"),
        (7, "must be a string"),
        ("photos/cat.png", "is not base64 at byte 10"),
        ("data:image/png;base64", "no comma"),
        ("data:image/png;base64,", "image 2: the file is empty"),
        (data_url(picture(40, "GIF")), "image 2: the file is GIF"),
        (data_url(PICTURE[:200]), "image 2: the PNG file is cut short"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_image_is_named_with_its_cause(server, url, cause):
    assert cause in refusal(server, FIRST, image(url))["message"]


def test_only_allowed_hosts_are_asked(server, allowed, forbidden, tmp_path):
    (tmp_path / "p.png").write_bytes(PICTURE)
    causes = {
        f"{forbidden.url}/picture": f"no --image-host allows {forbidden.address}",
        f"http://{allowed.address}@{forbidden.address}/picture": "no --image-host allows",
        f"{forbidden.url}#@{allowed.address}/picture": "no --image-host allows",
        f"http://localhost:{allowed.server_port}/picture": "no --image-host allows localhost",
        f"ftp://{allowed.address}/picture": "only http and https",
        (tmp_path / "p.png").as_uri(): "only http and https",
    }
    for url, cause in causes.items():
        direct = refusal(server, image(url))
        assert direct["param"] == URL_FIELD
        assert cause in direct["message"]
        redirected = refusal(server, image(f"{allowed.url}/to/{quote(url, safe='')}"))
        assert f"after a redirect: {cause}" in redirected["message"]
    assert forbidden.paths == []


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["absent"], "answered HTTP 404"),
        (["broken"], "cannot be fetched"),
        (["loop"], "more than 5 times"),
        (["announced"], "limited to 32 MiB"),
        (["padded/17", "padded/17"], "limited to 32 MiB"),
    ],
)
def test_a_failed_download_says_why(server, allowed, paths, cause):
    message = refusal(server, *(image(f"{allowed.url}/{path}") for path in paths))["message"]
    assert cause in message
    assert "private" not in message


def test_a_stalled_download_holds_up_nobody_and_ends_with_its_client(server, allowed):
    with closing(server.send(CHAT, {"messages": [user(image(f"{allowed.url}/stall"))]})):
        wait_until(lambda: "/stall" in allowed.paths)
        assert scores(server, user(FIRST))
    wait_until(lambda: "closed" in allowed.paths, patience=10)


def test_fetching_is_off_by_default(brisk, tiny_vision_model, forbidden):
    with serve(brisk, tiny_vision_model) as server:
        message = refusal(server, image(f"{forbidden.url}/picture?secret"))["message"]
        assert "fetching URLs is off" in message
        assert f"--image-host {forbidden.address}" in message
        wait_until(lambda: f"{CHAT} 400" in server.log())
        assert "secret" not in server.log()
    assert forbidden.paths == []


def test_a_text_model_refuses_images_without_fetching(brisk, tiny_model, forbidden):
    with serve(brisk, tiny_model, "--image-host", forbidden.address) as server:
        for part in (FIRST, image(f"{forbidden.url}/picture")):
            assert "takes only text" in refusal(server, part)["message"]
        assert server.ask("/props")[1]["modalities"]["vision"] is False
    assert forbidden.paths == []


@pytest.mark.parametrize(
    "entry", ["http://127.0.0.1", "*", "127.0.0.1:port", "127.0.0.1,localhost"]
)
def test_a_malformed_host_stops_the_start(brisk, tiny_model, entry):
    command = [brisk, "serve", tiny_model, "--port", "0", "--image-host", entry]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode != 0
    assert "HOST or HOST:PORT" in done.stderr
