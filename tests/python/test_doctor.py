"""brisk doctor, and the server's watch, on a machine that the tests really make slow."""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from conftest import ROOT
from machine_load import CPUS, core_count, hogs, others_seconds, page_out
from serving import COMPLETIONS, PATIENCE, launch, wait_until
from tiny_models import make_config, write_gguf

MIB = 1 << 20
# What other users of a shared machine can cause, and facts about it that no test controls.
NOISE = {"busy_neighbour", "stolen_time", "throttled", "overheating", "slower_than_predicted"}
GIVEN = {"gpu_unused"} | ({"narrow_affinity"} if len(CPUS) != os.cpu_count() else set())


def start(brisk, *arguments, cpus=CPUS, memory=None, **options):
    def confine():
        os.sched_setaffinity(0, cpus)
        if memory:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    command = [str(word) for word in (brisk, "doctor", *arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, preexec_fn=confine, **options
    )


def finish(process):
    """The report, checked for what every report promises."""
    output, log = process.communicate(timeout=PATIENCE)
    assert output, log
    report = json.loads(output)
    for finding in report["findings"]:
        assert list(finding) == ["id", "severity", "message", "fix"]
        assert all(finding.values())
    ranks = [["error", "warning", "info"].index(item["severity"]) for item in report["findings"]]
    assert ranks == sorted(ranks)
    assert process.returncode == (1 if 0 in ranks else 0), log
    return report


def doctor(brisk, *arguments, **options):
    return finish(start(brisk, "--json", *arguments, **options))


def problems(report):
    return {item["id"]: item for item in report["findings"] if item["severity"] != "info"}


def induced(report):
    return problems(report).keys() - NOISE - GIVEN


@pytest.mark.alone
def test_a_healthy_machine_gets_no_warning(brisk, real_model):
    """Only noise that the test has seen for itself excuses a warning."""
    for _ in range(3):
        started, others = time.monotonic(), others_seconds()
        report = doctor(brisk, real_model, "--device", "cpu", "--port", 1)
        assert not induced(report)
        noise = (others_seconds() - others) / (time.monotonic() - started) / len(CPUS)
        if noise > 0.05 or not problems(report):
            break
    else:
        pytest.fail(f"three runs on a quiet machine gave warnings: {problems(report)}")
    model = report["model"]
    weights = (real_model / "model.safetensors").stat().st_size
    assert model["bytes_per_token"] == pytest.approx(weights, rel=0.05)
    ceiling = report["memory"]["read_bytes_per_second"] / model["bytes_per_token"]
    assert 0 < model["decode"]["predicted_tokens_per_second"] < ceiling
    assert model["decode"]["measured_tokens_per_second"] > 0
    assert model["prefill"]["limit"] == "arithmetic"


@pytest.mark.alone
def test_scalar_kernels_and_too_many_threads_worst_first(brisk, tiny_model):
    threads = 4 * len(CPUS)
    report = doctor(brisk, tiny_model, "--kernels", "scalar", "-t", threads, "-c", 32)
    found = problems(report)
    assert induced(report) == {"slow_kernels", "too_many_threads"}
    assert list(found).index("slow_kernels") < list(found).index("too_many_threads")
    assert f"{threads} threads" in found["too_many_threads"]["message"]
    assert f"get {report['cpu']['usable_cores']}," in found["too_many_threads"]["fix"]
    assert report["model"]["prefill"]["tokens"] < 32


@pytest.mark.alone
def test_a_cpu_hog_in_a_narrow_affinity_mask(brisk):
    with hogs(CPUS[:1], 1):
        report = doctor(brisk, cpus=CPUS[:1])
    assert "busy_neighbour" in problems(report)
    assert report["cpu"]["usable_cores"] == 1
    assert report["model"] is None
    if core_count() < 2:
        pytest.skip("one core cannot be narrowed")
    assert "allows 1 of" in problems(report)["narrow_affinity"]["message"]


@pytest.mark.usefixtures("unsanitized")
def test_a_model_that_does_not_fit(brisk, real_model):
    report = doctor(brisk, real_model, memory=200 * MIB)
    assert induced(report) == {"model_does_not_fit"}
    assert report["findings"][0]["severity"] == "error"
    assert report["memory"]["available_bytes"] < 200 * MIB


@pytest.fixture
def two_bit_model(tmp_path):
    """Its cache takes 4 KiB a token."""
    config = make_config("llama", hidden_size=1024, intermediate_size=2048, num_attention_heads=4)
    source, model = write_gguf(tmp_path / "floats.gguf", config), tmp_path / "two-bit.gguf"
    subprocess.run([sys.executable, ROOT / "bench/retype.py", source, "IQ2_XS", model], check=True)
    with model.open("rb") as file:
        os.fsync(file.fileno())
    return model


@pytest.mark.usefixtures("unsanitized")
def test_short_memory_leaves_weights_in_their_file_where_they_page(brisk, two_bit_model):
    context = 800 * MIB // 4096
    faults_before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_majflt
    process = start(brisk, "--json", two_bit_model, "-c", context, "-t", 1, memory=1024 * MIB)
    with suppress(OSError):
        while process.poll() is None and page_out(process.pid, two_bit_model):
            time.sleep(0.001)
    report = finish(process)
    assert "compact_weights" in induced(report)
    faults = resource.getrusage(resource.RUSAGE_CHILDREN).ru_majflt - faults_before
    if faults < 7 * report["model"]["decode"]["tokens"]:
        pytest.skip("reclaiming pages needs CAP_SYS_NICE, and a temporary folder on a disk")
    assert induced(report) == {"compact_weights", "paging"}


@pytest.mark.usefixtures("emulated_gpu")
def test_a_gpu_and_a_model_that_cannot_be_used(brisk, tmp_path):
    env = os.environ | {"EMULATED_GPU_CAPABILITY": "61"}
    as_json = start(brisk, "--json", "-d", "GPU", tmp_path / "absent.gguf", env=env)
    as_text = start(brisk, env=env)
    report = finish(as_json)
    assert induced(report) == {"gpu_unavailable", "model_does_not_run"}
    assert "absent.gguf" in problems(report)["model_does_not_run"]["message"]
    cuda = report["backends"]["cuda"]
    assert (cuda["built"], cuda["usable"]) == (True, False)
    for words in ['Emulated "RTX"\x1b[2J is present', "compute capability is 6.1"]:
        assert words in cuda["reason"]

    text, _ = as_text.communicate(timeout=PATIENCE)
    assert as_text.returncode == 0
    for words in [
        "GB/s",
        "multiply-adds",
        'warning     Emulated "RTX"?[2J is present',
        "[gpu_unused]",
    ]:
        assert words in text


def test_bad_flags_are_refused_before_any_probe(brisk):
    process = start(brisk, "--kernels", "avx9")
    output, log = process.communicate(timeout=PATIENCE)
    assert (process.returncode, output) == (1, "")
    assert 'no kernels named "avx9"' in log


@pytest.mark.alone
def test_the_server_warns_once_of_a_hog(brisk, real_model):
    def work_for(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            server.post(COMPLETIONS, prompt="Cats", max_tokens=8, ignore_eos=True)

    def warnings():
        return [line for line in server.log().splitlines() if "speed is" in line]

    def is_warned():
        work_for(1.8)
        with suppress(AssertionError):
            wait_until(warnings, patience=8)  # it probes only when idle
        return warnings()

    command = ["taskset", "-c", CPUS[-1], brisk, "serve", real_model, "--port", 0]
    with launch(command) as server:
        with hogs(CPUS[-1:], 2):
            wait_until(is_warned)
            work_for(1.8)
        assert len(warnings()) == 1
        assert "other programs" in warnings()[0]
