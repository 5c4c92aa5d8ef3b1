"""Driving the chat page in Chromium, as its user would."""

import json
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, Page, Route, expect
from serving import CHAT

COSTS = {
    "timings": {"cache_n": 7, "prompt_n": 5, "predicted_per_second": 42.5},
    "context_usage": {"dropped_messages": 0, "shifted_tokens": 0},
}


def events(content: str, reasoning: str = "", finished: bool = True) -> str:
    """A streamed reply, three characters at a time."""
    chunks: list[dict[str, Any]] = [
        {"choices": [{"delta": {field: text[at : at + 3]}}]}
        for field, text in [("reasoning_content", reasoning), ("content", content)]
        for at in range(0, len(text), 3)
    ]
    data = [json.dumps(chunk) for chunk in chunks]
    if finished:
        data += [json.dumps({"choices": [{"delta": {}, "finish_reason": "stop"}], **COSTS})]
        data += ["[DONE]"]
    return "".join(f"data: {line}\n\n" for line in data)


class ChatPage:
    def __init__(self, page: Page, url: str) -> None:
        self.page = page
        self.url = url
        self.field = page.get_by_role("textbox", name="Message")
        self.answers = page.get_by_role("article", name="The model")
        self.questions = page.get_by_role("article", name="You")
        self.chats = page.get_by_role("navigation").get_by_role("link")
        self.notices = page.get_by_role("alert")
        self.sent: list[Any] = []
        page.on(
            "request",
            lambda request: (
                self.sent.append(request.post_data_json) if request.url.endswith(CHAT) else None
            ),
        )

    def open(self, chat_id: str = "") -> "ChatPage":
        self.page.goto(f"{self.url}/#{chat_id}" if chat_id else self.url)
        return self.connected()

    def connected(self) -> "ChatPage":
        expect(self.page.locator("#welcome-detail")).not_to_be_empty()
        return self

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def script(self, content: str, reasoning: str = "", finished: bool = True) -> None:
        """Stands in for the model from now on."""

        def reply(route: Route) -> None:
            route.fulfill(body=events(content, reasoning, finished))

        self.page.route(f"**{CHAT}", reply)

    def send(self, question: str) -> None:
        self.field.fill(question)
        self.field.press("Enter")
        expect(self.field).to_have_value("")

    def settle(self) -> None:
        """Waits until the answer has ended and been saved."""
        expect(self.button("Send")).to_be_visible()
        self.stored()

    def ask(self, question: str) -> Locator:
        self.send(question)
        self.settle()
        return self.answers.last

    def stored(self) -> Any:
        """Reads the store as another program would. It queues behind the page's writes."""
        return self.page.evaluate("""() => new Promise((resolve) => {
            indexedDB.open("brisk").onsuccess = ({target: {result: database}}) => {
                const all = database.transaction("chats").objectStore("chats").getAll();
                all.onsuccess = () => resolve(all.result);
                database.close();
            };
        })""")

    def plant(self, chats: list[Any], version: int = 1) -> None:
        """Makes the store as docs/chat-page.md describes it, without the page's help."""
        self.page.route(
            "**/blank",
            lambda route: route.fulfill(
                content_type="text/html", body="<link rel=icon href=data:,>"
            ),
        )
        self.page.goto(f"{self.url}/blank")
        self.page.evaluate(
            """([chats, version]) => new Promise((resolve) => {
            const opening = indexedDB.open("brisk", version);
            opening.onupgradeneeded = () => {
                const store = opening.result.createObjectStore("chats", {keyPath: "id"});
                store.createIndex("listing", ["updated", "title"]);
                for (const chat of chats) store.put(chat);
            };
            opening.onsuccess = () => resolve(opening.result.close());
        })""",
            [chats, version],
        )

    def download(self, button: str) -> Any:
        with self.page.expect_download() as download:
            self.button(button).press("Enter")
        return json.loads(Path(download.value.path()).read_text())
