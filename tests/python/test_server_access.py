"""Keys, what the log may hold, other sites' pages, host names and TLS."""

import codecs
import json
import socket
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

import httpx
import openai
import pytest
from serving import CHAT, COMPLETIONS, ENDLESS, HELLO, PATIENCE, serve, wait_until

MODELS = "/v1/models"
SHORT = {"prompt": "Hello", "max_tokens": 1}


@pytest.fixture
def refuses(brisk, tiny_model):
    """Gives the one line with which the server refuses to start."""

    def run(*flags):
        command = [brisk, "serve", tiny_model, "--port", "0", *flags]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode in (1, 2)
        (line,) = result.stderr.splitlines()
        return line

    return run


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def fetch(server, path, headers, method="GET", body=None):
    """The response, with its body as `text`."""
    with closing(server.connect()) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode(errors="replace")
        return response


# ---- Keys ----


def test_metrics_alone_can_be_made_public(brisk, tiny_model):
    with serve(brisk, tiny_model, "--api-key", "secret", "--public-metrics") as server:
        statuses = [fetch(server, path, {}).status for path in ("/metrics", "/slots", MODELS)]
    assert statuses == [200, 401, 401]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_keys_come_from_flags_and_a_file(brisk, tiny_model, tmp_path, encoding):
    path = tmp_path / "keys"
    path.write_text("first\r\n\r\n# comment\r\n  padded \t\r\nwith,comma", encoding)
    flags = ["--api-key", 'alpha, "be,ta"', "--api-key=gamma", "--api-key-file", path]
    with serve(brisk, tiny_model, *flags) as server:
        for key in ("first", "padded", "with,comma", "alpha", "be,ta", "gamma"):
            assert server.ask(MODELS, headers=bearer(key))[0] == 200, key
        for key in ("", "# comment", "with", "be", "firs", "first1", "*****"):
            assert server.ask(MODELS, headers=bearer(key))[0] == 401, key
        arguments = Path(f"/proc/{server.process.pid}/cmdline").read_text()
        assert "--api-key=*****\0" in arguments
        assert "alpha" not in arguments


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no key"),
        (codecs.BOM_UTF8 + b" \r\n# secret\r\n", "holds no key"),
        (b"good\nsecret\x1b\n", "line 2: an API key has a control character"),
        (b"good\nsecret\0\n\n", "not a text file"),
        (None, "No such file"),
    ],
)
def test_a_bad_key_file_never_opens_the_server(refuses, tmp_path, content, message):
    path = tmp_path / "keys"
    if content is not None:
        path.write_bytes(content)
    line = refuses("--api-key-file", path)
    assert message in line
    assert str(path) in line
    assert "secret" not in line


def test_a_stray_key_is_not_quoted(refuses):
    line = refuses("--api-key", "one", "secret")
    assert "commas" in line
    assert "secret" not in line


def test_no_key_or_prompt_reaches_the_log_or_the_figures(brisk, tiny_model):
    word, key = "confidential", "sesame"
    template = (
        "{% for m in messages %}{% if m.content.endswith('!') %}{{ raise_exception(m.content) }}"
        "{% endif %}{{ m.content }}{% endfor %}"
    )
    chat = {"messages": [{"role": "user", "content": word}], "max_tokens": 2}
    image = {"type": "image_url", "image_url": {"url": f"data:{word}"}}
    schema = {"properties": {word: {"type": word}}}
    tool = {"type": "function", "function": {"name": word, "parameters": schema, "strict": True}}
    cases = [
        (200, CHAT, chat | {"model": word, "user": word, "cache_salt": word, word: word}),
        (200, f"/completion?key={key}", {"prompt": word, "stop": [word], "n_predict": 2}),
        (200, "/v1/messages", chat | {"system": word}),
        (200, "/v1/responses", {"input": word, "max_output_tokens": 2}),
        (200, "/tokenize", {"content": word}),
        (400, CHAT, chat | {"messages": [{"role": "user", "content": f"{word}!"}]}),
        (400, CHAT, chat | {"messages": [{"role": word, "content": word}]}),
        (400, CHAT, chat | {"messages": [{"role": "user", "content": [image]}]}),
        (400, CHAT, chat | {"logit_bias": {word: word}}),
        (400, CHAT, chat | {"chat_template_kwargs": {word: 1, "messages": word}}),
        (400, CHAT, chat | {"grammar": f"root ::= {word}"}),
        (400, CHAT, chat | {"json_schema": schema}),
        (400, CHAT, chat | {"tools": [tool], "tool_choice": word}),
        (400, CHAT, f'{{"{word}": {word}'),
        (400, COMPLETIONS, {"prompt": word * 10_000}),
        (404, f"/{word}", {}),
        (404, f"/v1/{key}", None),
    ]
    flags = ["--api-key", key, "--verbose", "--chat-template", template, "-t", 1]
    with serve(brisk, tiny_model, *flags) as server:
        for status, path, body in cases:
            assert server.ask(path, body, bearer(key))[0] == status, (path, body)
        for headers in (bearer(word), {"x-api-key": word}, {"Host": word}, {"Origin": word}):
            assert server.ask(CHAT, chat, headers)[0] in (401, 403)
        running = ENDLESS | {"prompt": word, "stop": [word], "cache_salt": word, "stream": True}
        with closing(server.send(COMPLETIONS, running, bearer(key))) as connection:
            connection.getresponse().readline()
            paths = ("/metrics", "/props", "/slots", "/doctor", MODELS, "/")
            shown = [fetch(server, path, bearer(key)) for path in paths]
        assert all(response.status == 200 for response in shown)
        server.process.terminate()
        server.process.wait(PATIENCE)
        assert server.log().count(" 400: ") == sum(status == 400 for status, *_ in cases)
        for text in [server.log(), *(response.text for response in shown)]:
            assert word not in text
            assert key not in text


# ---- Pages and names ----


@pytest.fixture(scope="module")
def plain(brisk, tiny_model):
    with serve(brisk, tiny_model, "-t", 1) as server:
        yield server


def test_other_sites_pages_are_refused(plain):
    form = {"Content-Type": "text/plain"}  # a form sends this with no preflight
    origins = ["https://example.com", "null", "", "http://127.0.0.1:1", f"{plain.url}.example.com"]
    for origin in origins:
        response = fetch(plain, COMPLETIONS, form | {"Origin": origin}, "POST", json.dumps(SHORT))
        assert response.status == 403
        assert "--cors-origins" in json.loads(response.text)["error"]["message"]
        assert response.getheader("Access-Control-Allow-Origin") is None
    preflight = {"Origin": origins[0], "Access-Control-Request-Method": "POST"}
    assert fetch(plain, CHAT, preflight, "OPTIONS").status == 403
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert fetch(plain, MODELS, foreign | {"Sec-Fetch-Dest": "script"}).status == 403
    assert plain.refusals("origin") == len(origins) + 2
    assert fetch(plain, "/", foreign | {"Sec-Fetch-Dest": "document"}).status == 200


def test_its_own_page_works_through_tunnels_and_proxies(plain):
    for host in ("localhost", "LocalHost.:9", "127.0.0.1:9", "[::1]:9", "0.0.0.0:9", "a.localhost"):
        assert plain.ask(COMPLETIONS, SHORT, {"Host": host, "Origin": f"http://{host}"})[0] == 200
    proxied = {"Origin": "https://example.com", "Sec-Fetch-Site": "same-origin"}
    assert plain.ask(COMPLETIONS, SHORT, proxied)[0] == 200
    assert "API key" not in plain.log()


def test_containers_may_call_it_by_their_name_for_this_machine(plain):
    for host in ("host.docker.internal:8080", "host.containers.internal"):
        assert plain.ask(MODELS, headers={"Host": host})[0] == 200
        assert plain.ask(MODELS, headers={"Host": f"a.{host}"})[0] == 403


def test_foreign_names_are_refused(plain):
    for host in ("example.com:80", "localhost.example.com", "127.0.0.1.example.com", "[::1", "a:b"):
        rebound = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        for path, headers in [("/", {"Host": host}), (MODELS, rebound)]:
            status, reply = plain.ask(path, headers=headers)
            assert status == 403
            assert "--allowed-hosts" in reply["error"]["message"]


def test_the_page_cannot_be_framed(plain):
    page = fetch(plain, "/", {})
    assert page.getheader("Content-Security-Policy") == "frame-ancestors 'none'"
    assert page.getheader("X-Content-Type-Options") == "nosniff"


def test_allowed_origins_get_cors(brisk, tiny_model):
    flags = ["--cors-origins", "https://app.example:443/, http://[::1]:3000", "--api-key", "k"]
    flags += ["--allowed-origins", '["null", "moz-extension://abc"]', "--allow-credentials"]
    with serve(brisk, tiny_model, *flags, "--allowed-hosts", "llm.test:80,*.corp.test") as server:
        for origin in ("https://app.example", "http://[::1]:3000", "null", "moz-extension://abc"):
            question = {
                "Origin": origin,
                "Access-Control-Request-Method": "POST",
                "Access-Control-Request-Headers": "authorization,x-stainless-os",
            }
            answer = fetch(server, CHAT, question, "OPTIONS")
            assert answer.status == 204
            assert "POST" in answer.getheader("Access-Control-Allow-Methods")
            assert (
                answer.getheader("Access-Control-Allow-Headers") == "authorization,x-stainless-os"
            )
            body = json.dumps(SHORT | {"stream": True})
            stream = fetch(server, COMPLETIONS, {"Origin": origin} | bearer("k"), "POST", body)
            refusal = fetch(server, COMPLETIONS, {"Origin": origin}, "POST", body)
            assert (stream.status, refusal.status) == (200, 401)
            for response in (answer, stream, refusal):
                assert response.getheader("Access-Control-Allow-Origin") == origin
                assert response.getheader("Access-Control-Allow-Credentials") == "true"
                assert response.getheader("Vary") == "Origin"
        for origin in ("http://app.example", "https://app.example:8443", "https://my-app.example"):
            assert server.ask("/health", headers={"Origin": origin})[0] == 403
        hosts = {"llm.test:9": 200, "a.corp.test": 200, "app.example": 200, "acorp.test": 403}
        for host, status in hosts.items():
            assert server.ask("/health", headers={"Host": host})[0] == status, host


def test_a_star_allows_every_origin_but_no_name(brisk, tiny_model):
    with serve(brisk, tiny_model, "--cors-origins", "*") as server:
        response = fetch(server, MODELS, {"Origin": "https://example.com"})
        assert response.getheader("Access-Control-Allow-Origin") == "https://example.com"
        assert response.getheader("Access-Control-Allow-Credentials") is None
        assert server.ask(MODELS, headers={"Host": "example.com"})[0] == 403


def test_mistyped_origins_and_names_are_explained(refuses):
    for origin in ("example.com", "https://example.com/chat", "https://*.example.com"):
        assert f"'{origin}' is not an origin" in refuses("--cors-origins", origin)
    for host in ("https://example.com", "*example.com"):
        assert f"'{host}' is not a host's name" in refuses("--allowed-hosts", host)


def test_beyond_loopback(brisk, tiny_model):
    with serve(brisk, tiny_model, "--host", "0.0.0.0", "--quiet") as server:
        server.host = "127.0.0.1"
        assert "0.0.0.0 with no API key" in server.log()
        assert server.ask(MODELS, headers={"Host": "llm.test"})[0] == 200
        assert server.ask(MODELS, headers={"Origin": "https://example.com"})[0] == 403
    flags = ["--host", "0.0.0.0", "--api-key", "k", "--allowed-hosts", "llm.test"]
    with serve(brisk, tiny_model, *flags) as server:
        server.host = "127.0.0.1"
        assert "API key" not in server.log()
        for host, status in {"llm.test": 200, "other.test": 403}.items():
            assert server.ask("/health", headers={"Host": host})[0] == status


# ---- TLS ----


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with a self-signed certificate, its key, and some files that will not do."""
    folder = tmp_path_factory.mktemp("tls")
    curve = "-pkeyopt ec_paramgen_curve:P-256"
    for command in (
        f"req -x509 -newkey ec {curve} -nodes -keyout key -out cert -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1",
        f"genpkey -algorithm ec {curve} -out other",
        "pkey -in key -aes128 -passout pass:word -out locked",
        "x509 -in cert -outform der -out binary",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    (folder / "both").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    return folder


def test_tls_carries_streams_and_cancels_on_disconnect(brisk, tiny_model, pem):
    flags = ["--ssl-cert-file", pem / "cert", "--ssl-key-file", pem / "key", "-t", 1]
    with serve(brisk, tiny_model, *flags) as server:
        assert server.url.startswith("https://")
        server.trust = ssl.create_default_context(cafile=pem / "cert")
        request = {"model": "", "messages": HELLO, "max_tokens": 20, "temperature": 0}
        with httpx.Client(verify=server.trust) as transport:
            client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="-", http_client=transport)
            whole = client.chat.completions.create(**request).choices[0].message.content
            chunks = client.chat.completions.create(**request, stream=True)
            assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole
        for stream in (False, True):
            with closing(server.send(COMPLETIONS, ENDLESS | {"stream": stream})):
                wait_until(lambda: server.figure("brisk_http_requests") == 1)
            wait_until(lambda: server.figure("brisk_http_requests") == 0)
        wait_until(lambda: server.log().count("cancelled by the client") == 2)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_starts_at_version_1_2(brisk, tiny_model, pem):
    def shake_hands(version):
        trust = ssl.create_default_context(cafile=pem / "cert")
        trust.set_ciphers("DEFAULT:@SECLEVEL=0")  # or the client itself refuses
        trust.minimum_version = trust.maximum_version = version
        peer = socket.create_connection((server.host, server.port), timeout=PATIENCE)
        with trust.wrap_socket(peer, server_hostname=server.host) as secured:
            return secured.version()

    with serve(brisk, tiny_model, "--ssl-certfile", pem / "both") as server:
        assert shake_hands(ssl.TLSVersion.TLSv1_3) == "TLSv1.3"
        assert shake_hands(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
        with pytest.raises((ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError)):
            shake_hands(ssl.TLSVersion.TLSv1_1)


@pytest.mark.parametrize(
    ("certificate", "key", "message"),
    [
        ("cert", "other", "other is not that of the first certificate"),
        ("cert", "locked", "locked is encrypted"),
        ("cert", "missing", "missing: No such file"),
        ("cert", None, "cert holds no private key"),
        ("key", "cert", "key holds no certificate"),
        ("binary", "key", "binary is not in PEM format"),
        (None, "key", "needs --ssl-cert-file"),
    ],
)
def test_bad_tls_files_are_named(refuses, pem, certificate, key, message):
    files = {"--ssl-cert-file": certificate, "--ssl-key-file": key}
    assert message in refuses(*(f"{flag}={pem / name}" for flag, name in files.items() if name))
