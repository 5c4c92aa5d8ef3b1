"""The chat page in Chromium, and the doctor's report behind its panel."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from chat_page import ChatPage
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import CHAT, HELLO, serve, wait_until

# Every release must open this whole, so it is never edited. A new format gets a new file.
FORMAT_1 = Path(__file__).parents[1] / "data/chats_format_1.json"
OLD_CHAT = json.loads(FORMAT_1.read_text())["chats"][0]
UNMEASURED = {"device": "CPU", "threads": 1, "limit": {"state": "unavailable"}, "findings": []}
FLAGS = ["--threads", 1, "--temp", 0]

MARKDOWN = """\
# Title
Some **bold**, *slanted* and `a_b` text, in snake_case_too, at 2*3*4.
1. one
   - inner
2. [two](https://example.com/a_(b))

> quoted

| Name | Size |
|---|--:|
| `a\\|b` | 2 |

```python
def f():  # <b>
    return "**x**"
```"""

HOSTILE = [
    "<script>window.ran = 1</script>",
    "<img src=/seen onerror='window.ran = 1'>",
    "[click](javascript:window.ran=1)",
    "[click](data:text/html,x)",
    "![picture](/seen.png)",
    "<style>body {display: none}</style>",
]


def control(page, command, **arguments):
    page.context.new_cdp_session(page).send(command, arguments)


@pytest.fixture(scope="module")
def profile():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        shared = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        shared.new_page()  # keeps the window, which is slow to make
        yield shared


@pytest.fixture(scope="module")
def server(brisk, tiny_model):
    with serve(brisk, tiny_model, *FLAGS, "-c", 256, "-n", 24, "--kernels", "scalar") as running:
        yield running


@pytest.fixture
def tab(unsanitized, request, server):
    """Opens tabs of one profile, which may ask only for the API, and log only what is expected."""
    profile = request.getfixturevalue("profile")
    pages, requests, errors, expected = [], [], [], []

    def new_tab(url=server.url, logs=None):
        page = profile.new_page()
        if not pages:
            control(page, "Storage.clearDataForOrigin", origin=url, storageTypes="all")
        if url != server.url:  # one server's probes are enough
            page.route("**/doctor", lambda route: route.fulfill(json=UNMEASURED))
        pages.append(page)
        page.on("request", lambda made: requests.append(made.url.removeprefix(url)))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", errors.append)
        expected.extend([logs] if logs else [])
        return ChatPage(page, url)

    yield new_tab
    for page in pages:
        page.close()
    assert set(requests) <= {"/", "/props", "/doctor", CHAT, "/blank"}
    assert [line for line in errors if not any(re.search(e, str(line)) for e in expected)] == []


def contents(messages):
    return [message["content"] for message in messages]


def never_end(route):
    route.continue_(post_data=route.request.post_data_json | {"ignore_eos": True})


def picture(size, kind):
    file = io.BytesIO()
    Image.new("RGB", size, "teal").save(file, kind)
    return file.getvalue()


def test_the_address_is_printed_and_the_doctor_admits_what_it_does_not_know(brisk, tiny_model):
    with serve(brisk, tiny_model) as fresh:
        assert fresh.process.stdout.readline() == f"Chat in your browser at {fresh.url}/\n"
        _, report = fresh.ask("/doctor")
        assert (report["limit"], report["findings"]) == ({"state": "pending"}, None)
        wait_until(lambda: fresh.ask("/doctor")[1]["findings"] is not None)
        assert fresh.post(CHAT, messages=HELLO, max_tokens=1)["usage"]["completion_tokens"] == 1


def test_a_chat_by_keyboard_with_figures_settings_and_sliding(tab):
    chat = tab().open()
    expect(chat.field).to_be_focused()
    expect(chat.button("Add images")).to_be_hidden()
    chat.button("Settings").press("Enter")
    chat.page.keyboard.type("Be brief.")
    for key in ["Tab", "0", "Enter"]:
        chat.page.keyboard.press(key)
    figures = r"\d m?s to first token[\d.]+ tokens/s\d+ of \d+ tokens cachedCPU"
    expect(chat.ask("Hello")).to_contain_text(re.compile(figures))
    assert contents(chat.sent[0]["messages"]) == ["Be brief.", "Hello"]
    assert chat.sent[0]["temperature"] == 0

    chat.page.reload()
    expect(chat.connected().answers).to_have_count(1)
    expect(chat.ask("Again")).to_contain_text(re.compile(r"tokens/s[1-9]\d* of \d+ tokens cached"))
    assert chat.sent[1]["messages"][0]["content"] == "Be brief."
    expect(chat.ask("q7 " * 30)).to_contain_text("outgrew the model’s context")


def test_markdown_and_reasoning_are_shown_and_other_text_stays_text(tab):
    chat = tab().open()
    chat.script(MARKDOWN, reasoning="Let me see.")
    answer = chat.ask("Show me")
    shown = answer.evaluate(
        "(node, all) => all.map((one) => node.querySelector(one)?.textContent)",
        ["h3", "strong", "em", "p code", "ol ul li", "blockquote", "td", "td.right", ".comment"],
    )
    assert shown == ["Title", "bold", "slanted", "a_b", "inner", "quoted", "a|b", "2", "# <b>"]
    expect(answer).to_contain_text("in snake_case_too, at 2*3*4.")
    expect(answer.get_by_role("link")).to_have_attribute("href", "https://example.com/a_(b)")
    expect(chat.page.get_by_role("status")).to_contain_text("Title Some bold")
    expect(answer.get_by_text("Let me see.")).to_be_hidden()
    answer.get_by_text("Reasoning").press("Enter")
    expect(answer.get_by_text("Let me see.")).to_be_visible()
    chat.button("Copy the code").press("Enter")
    assert (
        chat.page.evaluate("navigator.clipboard.readText()")
        == 'def f():  # <b>\n    return "**x**"'
    )

    text = "\n\n".join(HOSTILE)
    chat.script(f"{text}\n\n![remote]({chat.url}/seen.png)\n\n{'> ' * 30}deep")
    answer = chat.ask(text)
    assert answer.locator("p").all_inner_texts()[: len(HOSTILE)] == HOSTILE
    assert answer.get_by_role("link").all_inner_texts() == ["remote"]
    assert chat.questions.last.inner_text().strip() == text
    assert chat.page.locator("#thread :is(img, script, style)").count() == 0
    assert answer.locator("blockquote").count() == 13  # nesting is bounded
    assert chat.page.evaluate("window.ran") is None


def test_regenerating_editing_and_failing_lose_nothing(tab):
    chat = tab(logs="ERR_FAILED").open()
    chat.script("first")
    chat.ask("one")
    chat.script("second")
    chat.button("Regenerate").press("Enter")
    expect(chat.answers).to_contain_text(["second"])
    chat.page.route(f"**{CHAT}", lambda route: route.abort())
    chat.button("Regenerate").press("Enter")
    expect(chat.page.locator(".failure")).to_contain_text("The server cannot be reached.")
    assert contents(chat.stored()[0]["messages"]) == ["one", "second"]

    chat.script("cut o", finished=False)
    chat.field.press("ArrowUp")
    chat.page.get_by_label("Your question").fill("two")
    chat.page.keyboard.press("Enter")
    expect(chat.page.locator(".failure")).to_contain_text("connection to the server was lost")
    expect(chat.answers).to_contain_text(["unfinished"])
    assert contents(chat.sent[-1]["messages"]) == ["two"]
    assert contents(chat.stored()[0]["messages"]) == ["two", "cut o"]


def test_a_key_stopping_and_a_server_that_goes_away(tab, brisk, tiny_model):
    flags = [*FLAGS, "--api-key", "sésame"]
    with serve(brisk, tiny_model, *flags, "-n", 10**8) as first:
        assert first.ask("/doctor")[0] == 401
        chat = tab(first.url, logs="401|503|ERR_CONNECTION")
        chat.page.goto(first.url)
        key = chat.page.get_by_label("API key", exact=True)
        key.fill("wrong")
        key.press("Enter")
        expect(chat.page.get_by_role("dialog")).to_contain_text("did not accept")
        key.fill("sésame")
        key.press("Enter")
        chat.connected().page.route(f"**{CHAT}", never_end, times=1)
        chat.send("Go on for ever")
        expect(chat.page.locator("#rate")).not_to_have_text("0")
        chat.page.keyboard.press("Escape")
        expect(chat.answers).to_contain_text("You stopped this answer.")
        wait_until(lambda: "cancelled" in first.log() or "client left" in first.log())
    chat.ask("Still there?")
    expect(chat.notices).to_contain_text("The server is not answering.")
    assert contents(chat.stored()[0]["messages"])[-1] == "Still there?"
    with serve(brisk, tiny_model, *flags, "-n", 8, "--port", first.port):
        chat.button("Try again").press("Enter")
        expect(chat.answers.nth(1)).to_contain_text("tokens cached")
        expect(chat.notices).to_be_empty()
        expect(chat.page.get_by_role("complementary")).to_contain_text("Limitnot measured here")


def test_images_are_picked_pasted_and_dropped(tab, brisk, tiny_vision_model):
    small, large = picture((40, 30), "PNG"), picture((4096, 64), "GIF")
    with serve(brisk, tiny_vision_model, *FLAGS, "-n", 4) as seeing:
        chat = tab(seeing.url).open()
        with chat.page.expect_file_chooser() as chooser:
            chat.button("Add images").press("Enter")
        chooser.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": small})
        chat.field.evaluate(
            """(field, [pasted, dropped]) => {
            const carry = (bytes, name) => {
                const data = new DataTransfer();
                data.items.add(new File([new Uint8Array(bytes)], name, {type: "image/gif"}));
                return {clipboardData: data, dataTransfer: data, bubbles: true};
            };
            field.dispatchEvent(new ClipboardEvent("paste", carry(pasted, "b.gif")));
            field.dispatchEvent(new DragEvent("drop", carry(dropped, "c.gif")));
            field.dispatchEvent(new DragEvent("drop", carry([1, 2, 3], "bad.gif")));
        }""",
            [list(large), list(picture((9, 7), "GIF"))],
        )
        expect(chat.notices).to_contain_text("“bad.gif” is not an image")
        expect(chat.ask("What are these?")).to_contain_text("tokens cached")
        urls = [part["image_url"]["url"] for part in chat.sent[0]["messages"][0]["content"][:-1]]
        files = [base64.b64decode(url.split(",")[1]) for url in urls]
        assert files[0] == small
        assert [Image.open(io.BytesIO(file)).size for file in files[1:]] == [(2048, 32), (9, 7)]
        assert chat.stored()[0]["messages"][0]["images"] == urls


def test_a_store_of_format_1_opens_whole_and_is_exported_deleted_and_imported(tab):
    chat = tab()
    chat.plant([OLD_CHAT])
    chat.open().chats.press("Enter")
    expect(chat.questions).to_have_text(["What colour is this?", "Et en français ? 🎨"])
    expect(chat.questions.get_by_role("img")).to_have_js_property("naturalWidth", 8)
    expect(chat.answers.first).to_have_text(
        "ReasoningEvery pixel is alike.It is red.1.3 s to first token31.3 tokens/s"
        "3 of 80 tokens cachedCPU"
    )
    expect(chat.answers.last).to_contain_text("C’est rouYou stopped this answer.")
    assert chat.download("Export all") == json.loads(FORMAT_1.read_text())
    chat.button("Delete “What colour is this?”").press("Enter")
    chat.button("Delete").press("Enter")
    expect(chat.chats).to_have_count(0)
    assert chat.stored() == []
    chat.page.locator("#import-file").set_input_files(FORMAT_1)
    chat.chats.press("Enter")
    expect(chat.answers).to_have_count(2)
    expect(chat.ask("More")).to_contain_text("did not get the chat’s 1 image")
    assert chat.stored()[0]["messages"][:4] == OLD_CHAT["messages"]


def test_two_tabs_that_change_one_chat_keep_both_versions(tab):
    slow, quick = tab(), tab()
    slow.plant([OLD_CHAT])
    held = []
    slow.open(OLD_CHAT["id"]).page.route(f"**{CHAT}", lambda route: held.append(route))
    quick.open(OLD_CHAT["id"]).script("quick answer")
    slow.send("slow question")
    expect(quick.questions.last).to_have_text("slow question")
    quick.ask("quick question")
    held[0].continue_()
    expect(slow.notices).to_contain_text("both versions are kept")
    expect(quick.chats).to_have_count(2)
    copy, kept = sorted(slow.stored(), key=lambda chat: chat["id"] == OLD_CHAT["id"])
    assert contents(kept["messages"])[-2:] == ["quick question", "quick answer"]
    assert (copy["messages"][4]["content"], copy["messages"][5]["finish"]) == (
        "slow question",
        "length",
    )


@pytest.mark.parametrize("fault", ["full", "newer version", "turned off"])
def test_a_chat_that_cannot_be_saved_says_so_and_can_be_exported(tab, server, fault):
    # The browser reuses the room that it once found for an origin, so this is a new one.
    chat = tab(server.url.replace("127.0.0.1", "localhost"))
    if fault == "full":
        control(chat.page, "Storage.overrideQuotaForOrigin", origin=chat.url, quotaSize=1)
    elif fault == "newer version":
        chat.plant([OLD_CHAT | {"format": 2}], version=2)
    else:
        chat.page.add_init_script("indexedDB.open = () => { throw new Error('turned off') }")
    chat.open().script("kept")
    chat.send("Remember me")
    expect(chat.answers).to_contain_text("kept")
    expect(chat.notices).to_contain_text(re.compile(f"Not saved: [^.]*{fault}"))
    chat.button("New chat").press("Enter")
    expect(chat.chats).to_have_text(["Not savedRemember me"])
    assert contents(chat.download("Export")["chats"][0]["messages"]) == ["Remember me", "kept"]
    if fault == "newer version":
        assert chat.stored() == [OLD_CHAT | {"format": 2}]


def test_it_fits_a_phone_in_light_and_dark(tab):
    chat = tab()
    chat.page.set_viewport_size({"width": 360, "height": 700})
    control(chat.page, "Emulation.setTouchEmulationEnabled", enabled=True)
    chat.open()
    chat.script(f"{MARKDOWN}\n\n```\n{'wide ' * 99}\n```\n{'x' * 200}")
    chat.field.fill("Hello")
    chat.field.press("Enter")
    expect(chat.field).to_have_value("Hello\n")
    chat.button("Send").click()
    expect(chat.button("Regenerate")).to_be_in_viewport()
    assert chat.page.locator("#scroller").evaluate("(node) => node.scrollWidth") <= 360
    chat.button("Chats").click()
    expect(chat.button("Close the chats")).to_be_focused()
    chat.button("New chat").click()
    expect(chat.answers).to_have_count(0)
    expect(chat.page.get_by_role("navigation")).to_be_hidden()
    expect(chat.page.locator("body")).to_have_css("background-color", "rgb(253, 253, 251)")
    chat.page.emulate_media(color_scheme="dark")
    expect(chat.page.locator("body")).to_have_css("background-color", "rgb(23, 26, 26)")


# It comes last so that the probes, which wait for an idle moment, run beside the other tests.
def test_the_panel_shows_speed_against_the_limit_and_the_findings(tab, server):
    chat = tab().open()
    wait_until(lambda: server.ask("/doctor")[1]["limit"]["state"] == "known")
    limit = server.ask("/doctor")[1]["limit"]
    ceiling = limit["read_bytes_per_second"] / limit["bytes_per_token"]
    assert 0 < limit["tokens_per_second"] < 1.001 * ceiling
    chat.script("Hi")
    chat.ask("Hello")
    panel = chat.page.get_by_role("complementary", name="Speed")
    expect(panel).to_contain_text(
        f"{4250 / limit['tokens_per_second']:.0f}% of this machine’s limit"
    )
    expect(panel).to_contain_text("Fix: leave out --kernels.")
