"""Images are encoded once, share the caches with text, and hold up no other request."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from PIL import Image
from serving import CHAT, HELLO, serve
from tiny_vision import MODELS, write_folder
from vision_runs import ask, image_part, picture, user

pytestmark = pytest.mark.threaded
TILES = 5  # of a square image, in the tiny model's largest grid, with the overview


@pytest.fixture(scope="module")
def server(brisk, tiny_vision_model):
    with serve(brisk, tiny_vision_model) as running:
        yield running


def test_a_follow_up_computes_only_its_text(server):
    question = user(picture(1), "What is it?")
    first = ask(server, question)
    assert first["encoded_tiles"] == TILES
    chat = [question, {"role": "assistant", "content": "A"}, user("Why?")]
    second = ask(server, *chat)
    assert second["encoded_tiles"] == 0
    assert second["cache_n"] >= first["cache_n"] + first["prompt_n"]
    afresh = ask(server, *chat, cache_prompt=False)
    assert (afresh["encoded_tiles"], afresh["cache_n"]) == (TILES, 0)
    assert afresh["logprobs"] == second["logprobs"]


def test_an_image_is_known_by_its_pixels_wherever_it_stands(server):
    ask(server, user(picture(2)))
    moved = ask(server, user("Now look:", picture(2, compress_level=0), picture(2)))
    assert moved["encoded_tiles"] == 0
    assert moved["prompt_n"] > moved["image_tokens"]


def test_another_image_or_salt_shares_nothing(server):
    first = ask(server, user(picture(3), "Hm"))
    other = ask(server, user(picture(4), "Hm"))
    assert other["prompt_n"] > other["image_tokens"]
    assert other["logprobs"] != first["logprobs"]
    salted = ask(server, user(picture(3), "Hm"), cache_salt="mine")
    assert (salted["encoded_tiles"], salted["cache_n"]) == (TILES, 0)
    assert salted["logprobs"] == first["logprobs"]


def test_requests_at_once_share_the_work_and_keep_their_bits(server):
    chats = [user(f"Number {n}", picture(5 + n % 2), picture(7)) for n in range(8)]
    settings = {"repeat_penalty": 1.2, "n": 2}
    with ThreadPoolExecutor(len(chats)) as pool:
        together = list(pool.map(lambda chat: ask(server, chat, **settings), chats))
    assert sum(reply["encoded_tiles"] for reply in together) == 3 * TILES
    for chat, reply in zip(chats, together, strict=True):
        assert ask(server, chat, cache_prompt=False, **settings)["logprobs"] == reply["logprobs"]


def blank(size):
    Image.new("1", size).save(file := io.BytesIO(), "PNG")
    return image_part(file.getvalue())


def test_small_files_of_many_pixels_are_limited(brisk, tmp_path):
    """The model pads, and so scales each row of a thin image to its tile's 63 pixels."""
    refusals = [
        ([blank((65535, 1024))] * 100, "first 9 images come to more than 536870912 pixels,"),
        ([blank((1, 65535))] * 200, "first 131 images come to more than 536870912 pixels,"),
        ([blank((1, 1)), blank((8193, 8192))], "image 2: 8193 x 8192 pixels is past the limit"),
        ([blank((1, 1))] * 1025, "1025 images are more than the limit of 1024"),
    ]
    with serve(brisk, write_folder(tmp_path / "model", MODELS["llava-1.5"])) as server:
        for parts, cause in refusals:
            status, reply = server.ask(CHAT, {"messages": [user(*parts)], "cache_prompt": False})
            assert status == 400
            assert cause in reply["error"]["message"]


def test_a_chat_with_images_slides(brisk, tiny_vision_model):
    chat = [{"role": "system", "content": "Look."}]
    with serve(brisk, tiny_vision_model, "-c", 512, "--context-shift") as server:
        for turn in range(12):
            chat.append(user(picture(turn), f"Turn {turn}"))
            reply = ask(server, *chat)
            assert reply["encoded_tiles"] == TILES
            assert reply["prompt_n"] < 88 + 50  # one image and the turn's text
            chat.append({"role": "assistant", "content": f"Seen {turn}"})
        assert 88 < reply["image_tokens"] < 512
        long = server.post(CHAT, messages=chat[:2], max_tokens=700, ignore_eos=True, n=2)
        assert long["usage"]["completion_tokens"] == 1400


def test_a_restart_finds_an_image_on_disk(brisk, tiny_vision_model, tmp_path):
    replies = []
    for _ in range(2):
        with serve(brisk, tiny_vision_model, "--cache-dir", tmp_path) as server:
            replies.append(ask(server, user(picture(8), "A question of some length. " * 4)))
    assert [reply["encoded_tiles"] for reply in replies] == [TILES, 0]
    assert replies[0]["logprobs"] == replies[1]["logprobs"]


def test_a_real_model_describes_a_photo_while_another_stream_flows(
    brisk, real_vision_model, outside_data
):
    """The photo, of a person before a waterfall, is stored on its side."""
    photo = image_part((outside_data / "images/Portrait_6.jpg").read_bytes())
    endless = {"messages": HELLO, "stream": True, "ignore_eos": True}
    with (
        serve(brisk, real_vision_model) as server,
        closing(server.send(CHAT, endless)) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        events = (line for line in other.getresponse() if line.startswith(b"data:"))
        next(events)
        answer = pool.submit(
            server.client().chat.completions.create,
            model="",
            messages=[user(photo, "Describe the picture in one sentence.")],
            temperature=0,
            max_tokens=40,
        )
        progress = set()  # tiles, and tokens of the other stream
        while not any(tiles > 3 for tiles, _ in progress):
            next(events)
            found = dict(re.findall(r"^brisk_(\w+)_total (\d+)$", server.scrape(), re.M))
            progress.add((int(found["encoded_tiles"]), found["step_tokens"]))
        assert sum(1 <= tiles <= 3 for tiles, _ in progress) > 3  # so steps come inside a tile
        other.close()
        assert "waterfall" in answer.result().choices[0].message.content
