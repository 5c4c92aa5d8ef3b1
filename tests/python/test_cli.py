"""The command line, on a tiny model."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
import unicodedata
from contextlib import contextmanager

import pytest
from serving import CHAT, PATIENCE, serve, wait_until
from tiny_models import CONFIGS, END_TOKEN, make_weights, tokenizer_json, write_folder, write_gguf
from tiny_vision import make_image
from tokenizers import Tokenizer


@pytest.fixture
def cli(brisk):
    def run(*arguments, text=""):
        command = [brisk, *map(str, arguments)]
        result = subprocess.run(command, input=text.encode(), capture_output=True, timeout=PATIENCE)
        return result.returncode, result.stdout.decode(), result.stderr.decode()

    return run


@pytest.fixture(scope="module")
def endless_model(tmp_path_factory):
    """Its end tokens score 0 among hundreds of random scores, so it never picks one."""
    weights = make_weights(CONFIGS["llama3"])
    weights["lm_head.weight"][: END_TOKEN + 1] = 0
    path = tmp_path_factory.mktemp("endless") / "endless.gguf"
    return write_gguf(path, weights=weights, metadata={"llama.context_length": 1 << 20})


def test_help_and_version(cli):
    assert re.fullmatch(r"brisk \d+\.\d+\.\d+\n", cli("--version")[1])
    status, overview, _ = cli("--help")
    assert (status, cli()[0]) == (0, 2)
    for command, flag in [("serve", "--port"), ("run", "--temp"), ("tokenize", "--no-bos")]:
        assert command in overview
        assert cli(command, "--help") == cli("help", command)
        assert flag in cli(command, "--help")[1]
        assert flag not in cli("pull", "--help")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sevre m", "did you mean 'serve'?"),
        ("serve", "needs a MODEL"),
        ("serve m extra", "unexpected argument 'extra'"),
        ("serve m --prot 1", "did you mean --port?"),
        ("serve m --ctx 1", "did you mean --ctx-size?"),
        ("serve m --port", "--port needs a value"),
        ("serve m --api-key=", "--api-key needs a value"),
        ("serve m --port=70000", "from 0 to 65535, not '70000'"),
        ("serve m -c 4k", "not '4k'"),
        ("serve m -d NPU", "-d takes auto, cpu, cuda or gpu, not 'NPU'"),
        ("serve m -ngl most", "a number of layers, all or auto, not 'most'"),
        ("run m --temp nan", "not 'nan'"),
        ("run m --quant q8", "choose from Q4_0"),
        ("run m --port 1", "--port does not apply"),
        ("bench", "needs a MODEL, or a server's --url"),
        ("bench m -p 512", "--prefill N"),
        ("bench m -p128,256", "--prefill N"),
        ("bench m -r 5", "-n N sets"),
        ("bench m --streams 1,,4", "with commas between, not '1,,4'"),
        ("bench m --prefill 1,024", "not '1,024'"),
        ("bench m --streams 2 --rate 0.5", "not both"),
        ("bench m --streams 4 --requests 2", "too few to keep 4 streams busy"),
        ("bench m -p Hi --depth 8", "do not go with -p"),
        ("bench m --api-key k", "needs --url"),
        ("tokenize m --no-bos=maybe", "takes true, false or no value"),
        ("serve m --n_gpu_layer 1", "did you mean --n-gpu-layers?"),
        ("serve m --type_k 2", "f16 (or 1) or q8_0 (or 8), not '2'"),
        ("serve m --chat_format chatlm", "did you mean 'chatml'? Choose from alpaca, chatml"),
        ("serve m --chat-template-file absent", "--chat-template-file: cannot"),
        ("serve m --lora_base a.gguf", "--lora-base is not supported"),
        ("serve m --rope_freq_base 1e6", "--rope-freq-base is not supported"),
        ("serve m --pooling none", "takes mean, cls, last or rank"),
        ("serve m --cpu-moe --n-cpu-moe many", "--n-cpu-moe takes a whole number"),
        ("serve m --ssl_ca_certs c", "have a proxy"),
        ("serve m --api-key=,", "--api-key needs a value"),
        ("serve m --max-queue 0", "--max-queue takes a whole number from 1"),
        ("serve m --parallel", "--parallel needs a value"),
    ],
)
def test_bad_usage_gets_one_line(cli, arguments, message):
    status, output, errors = cli(*arguments.split())
    assert (status, output, len(errors.splitlines())) == (2, "", 1)
    assert message in errors


@pytest.mark.parametrize("command", [["serve", "--port=0"], ["run", "Hi"], ["tokenize"]])
def test_damaged_model_gets_one_line(cli, tiny_model, tmp_path, command):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(tiny_model.read_bytes()[:-1000])
    status, output, errors = cli(*command, "-m", cut)
    assert (status, output, len(errors.splitlines())) == (1, "", 1)
    assert "cut.gguf" in errors


def test_tokenize(cli, tmp_path):
    metadata = {"tokenizer.ggml.bos_token_id": 0, "tokenizer.ggml.add_bos_token": True}
    model = write_gguf(tmp_path / "bos.gguf", metadata=metadata)
    reference = Tokenizer.from_str(json.dumps(tokenizer_json()))
    text = " the\0 naïve<|im_end|>\r\n\n"
    parsed = reference.encode(text).ids
    reference.encode_special_tokens = True
    plain = reference.encode(text).ids
    assert json.loads(cli("tokenize", model, text=text)[1]) == [0, *plain]
    assert json.loads(cli("tokenize", model, "--no-bos", text=text)[1]) == plain
    assert json.loads(cli("tokenize", model, "--no_bos", "--parse-control", text=text)[1]) == parsed
    assert cli("tokenize", model, "--no-bos")[1] == "[]\n"


def test_run_answers_as_the_server_does_without_control_characters(cli, brisk, endless_model):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "a b\n\nc"}]
    with serve(brisk, endless_model, "-c", 1024) as server:
        reply = server.post(CHAT, messages=messages, seed=3, temperature=2, max_tokens=500)
    text = reply["choices"][0]["message"]["content"].replace("\r", "")
    shown = "".join(c if c in "\n\t" or unicodedata.category(c) != "Cc" else "\ufffd" for c in text)
    assert shown != text
    run = ["run", endless_model, "-q", "-c", 1024, "--system", "Be brief."]
    run += ["--seed=3", "--temp", 2, "-n", 500]
    expected = (0, shown.removesuffix("\n") + "\n", "")
    assert cli(*run, "a b\n\nc") == expected
    assert cli(*run, text="a b\n\nc") == expected
    assert cli(*run, "--", "a", "b", text="c") == expected


def test_run_refuses_an_empty_or_overlong_prompt(cli, tiny_model):
    for text, message in [("\n", "prompt is empty"), ("x" * 100, "context length is 64")]:
        status, output, errors = cli("run", tiny_model, "-c", 64, text=text)
        assert (status, output) == (1, "")
        assert message in errors


def test_run_does_not_wait_for_ever_on_a_silent_pipe(cli, brisk, endless_model):
    run = ["run", str(endless_model), "-q", "-c256", "-s1", "-n8", "a"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with (
        subprocess.Popen([brisk, *run, "-"], **pipes) as patient,
        subprocess.Popen([brisk, *run], **pipes) as hasty,
    ):
        assert hasty.wait(PATIENCE) == 0
        assert hasty.stdout.read().decode() == cli(*run)[1]
        assert b"nothing came on standard input" in hasty.stderr.read()
        output, errors = patient.communicate("é".encode("utf-16"), PATIENCE)
    assert (0, output.decode(), errors.decode()) == cli(*run[:-1], "a\n\né")


def test_quantize_says_that_it_is_writing(cli, tmp_path):
    folder = write_folder(tmp_path / "wide", CONFIGS["llama3"] | {"intermediate_size": 4096})
    status, _, errors = cli("quantize", folder, "BF16", tmp_path / "out.gguf")
    assert status == 0
    assert "writing" in errors
    assert "downloading" not in errors


def test_quantize_spares_a_folders_weights(cli, tmp_path):
    weights = write_folder(tmp_path) / "model.safetensors"
    before = weights.read_bytes()
    assert cli("quantize", tmp_path, "Q8_0", weights)[0] == 1
    assert weights.read_bytes() == before


def test_a_folder_without_tokenizer_json_is_told_how_to_make_it(cli, tmp_path):
    (write_folder(tmp_path) / "tokenizer.json").rename(tmp_path / "tokenizer.model")
    status, _, errors = cli("run", tmp_path, "Hi")
    assert (status, len(errors.splitlines())) == (1, 1)
    assert errors.endswith("""save('tokenizer.json')"`\n""")


class Terminal:
    def __init__(self, process, screen):
        self.process = process
        self.screen = screen
        self.unread = b""

    def type(self, text):
        os.write(self.screen, text.encode())

    def expect(self, text):
        """Returns what was shown before the text."""
        while text.encode() not in self.unread:
            assert select.select([self.screen], [], [], PATIENCE)[0], self.unread
            self.unread += os.read(self.screen, 1 << 16)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode(errors="replace")

    def await_prompt(self):
        shown = self.expect("\n\r\n> ")
        self.await_reading()
        return shown

    def await_reading(self):
        """The editor draws its prompt just before it takes over the terminal."""
        wait_until(lambda: not termios.tcgetattr(self.screen)[3] & termios.ICANON)


@contextmanager
def chat(brisk, *arguments):
    screen, device = pty.openpty()
    streams = {"stdin": device, "stdout": device, "stderr": device}
    command = [brisk, "run", *map(str, arguments)]
    environment = os.environ | {"TERM": "dumb"}
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as process:
        os.close(device)
        try:
            terminal = Terminal(process, screen)
            terminal.expect("\n> ")
            terminal.await_reading()
            yield terminal
            terminal.type("\x04")
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            os.close(screen)


@pytest.mark.threaded
def test_chat_interrupt_stops_only_the_answer(brisk, endless_model):
    with chat(brisk, endless_model, "-c", 1 << 20, "--seed", 1) as terminal:
        for _ in range(2):
            terminal.type("Hello\n")
            terminal.expect("\ufffd")
            terminal.process.send_signal(signal.SIGINT)
            terminal.await_prompt()


def test_chat_drops_old_turns_with_a_note(brisk, endless_model):
    with chat(brisk, endless_model, "-c", 256, "-n", 8, "--seed", 1, "-v") as terminal:
        shown = []
        for turn in range(12):
            terminal.type(f"Question {turn}\n")
            shown.append(terminal.await_prompt())
        assert all("8 generated" in screen for screen in shown)
        assert "dropped the" not in "".join(shown[:3])
        assert "dropped the" in "".join(shown)


def test_chat_keeps_images_until_it_is_cleared(brisk, tiny_vision_model, tmp_path):
    picture = tmp_path / "a picture.png"
    make_image((40, 30)).save(picture)
    with chat(brisk, tiny_vision_model, "-n", 2, "-s", 1, "-v", "--image", picture) as terminal:

        def enter(line):
            terminal.type(line + "\n")
            shown = terminal.expect("\n> ")
            terminal.await_reading()
            return shown

        def ask():
            counts = re.search(r"(\d+) prompt tokens \((\d+) cached", enter("What?"))
            return int(counts[1]), int(counts[2])

        with_image, _ = ask()
        assert ask()[1] >= with_image
        enter("/clear")
        assert ask()[0] < with_image
        enter("/clear")
        assert "absent.png" in enter("/image absent.png")
        enter(f"/image '{picture}' ")
        assert ask()[0] == with_image


def test_chat_survives_a_question_that_cannot_fit(brisk, endless_model):
    with chat(brisk, endless_model, "-c", 256, "-n", 8, "--seed", 1) as terminal:
        terminal.type("Hello\n")
        terminal.await_prompt()
        terminal.type("x" * 300 + "\n")
        shown = terminal.await_prompt()
        assert "context length is 256" in shown
        assert "dropped the" not in shown


@pytest.mark.parametrize("command", [["serve"], ["run", "hi"], ["perplexity", "-f", "none.txt"]])
def test_asking_for_a_gpu_that_cannot_be_used_is_an_error(brisk, tiny_model, command):
    arguments = [brisk, command[0], tiny_model, *command[1:], "--device", "cuda"]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 1
    assert "GPU" in done.stderr


def test_gpu_layers_run_on_the_cpu_with_a_warning(brisk, tiny_model):
    arguments = [brisk, "run", tiny_model, "hi", "-n", "2", "-q", "-ngl", "33"]
    done = subprocess.run(
        arguments, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True
    )
    assert b"warning" in done.stderr
    assert b"CPU" in done.stderr
