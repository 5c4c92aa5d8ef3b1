"""What `make install` and `make package` give, used from where they put it."""

import os
import shutil
import subprocess

import pytest
from conftest import ROOT
from serving import serve

pytestmark = pytest.mark.usefixtures("unsanitized")
CONSUMER = """
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(brisk 0.1 REQUIRED)
add_executable(chat chat.c)
target_link_libraries(chat brisk::brisk)
"""


def output_of(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture
def prefix(build_dir, tmp_path):
    stage = tmp_path / "stage"
    output_of("cmake", "--install", build_dir, "--prefix", "/opt/brisk", DESTDIR=str(stage))
    return stage / "opt/brisk"


def assert_serves(prefix, model):
    assert str(ROOT) not in output_of("ldd", prefix / "bin/brisk")
    with serve(prefix / "bin/brisk", model) as server:
        reply = server.post("/v1/completions", prompt="Hi", max_tokens=3, ignore_eos=True)
    assert reply["usage"]["completion_tokens"] == 3


def test_the_installed_program_serves(prefix, tiny_model):
    assert_serves(prefix, tiny_model)
    unit = (prefix / "lib/systemd/system/brisk.service").read_text()
    assert "ExecStart=/opt/brisk/bin/brisk serve" in unit


def test_programs_find_the_library(prefix, tiny_model, tmp_path):
    source = shutil.copy(ROOT / "examples/chat.c", tmp_path)
    flags = output_of(
        "pkg-config", "--cflags", "--libs", "brisk", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")
    )
    compiler = shutil.which("clang") or "cc"
    output_of(compiler, source, *flags.split(), "-o", tmp_path / "chat")
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    build = tmp_path / "build"
    output_of(
        "cmake",
        "-S",
        tmp_path,
        "-B",
        build,
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        CC=compiler,
    )
    output_of("cmake", "--build", build)
    for program in (tmp_path / "chat", build / "chat"):
        path = {"LD_LIBRARY_PATH": str(prefix / "lib")}
        assert f"libbrisk.so.0 => {prefix}" in output_of("ldd", program, **path)
        assert output_of(program, tiny_model, "Hello", **path).endswith("\n")


def test_the_manual_page_and_completions_have_the_options(prefix):
    page = (prefix / "share/man/man1/brisk.1").read_text().replace("\\-", "-")
    help_lines = output_of(prefix / "bin/brisk", "serve", "--help").splitlines()
    names = [line.split()[0].rstrip(",") for line in help_lines if line.startswith("  -")]
    assert len(names) > 20
    assert all(f"{name}\\fR" in page for name in names)

    def complete(*words):
        script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _brisk; echo "${COMPREPLY[@]}"'
        return output_of(
            "bash",
            "-c",
            script,
            prefix / "share/bash-completion/completions/brisk",
            "brisk",
            *words,
        ).split()

    assert complete("p") == ["pull", "perplexity"]
    assert set(names) <= set(complete("serve", "-"))
    assert complete("run", "--por") == []


def test_the_package_holds_the_same_and_serves(build_dir, prefix, tiny_model, tmp_path):
    if not (shutil.which("dpkg-shlibdeps") and shutil.which("file")):
        pytest.skip("dpkg-dev or file is not installed")
    output_of("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("brisk_*.deb")
    assert "libmicrohttpd" in output_of("dpkg-deb", "--field", package, "Depends")
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    assert files_under(usr) == files_under(prefix)
    assert "ExecStart=/usr/bin/brisk " in (usr / "lib/systemd/system/brisk.service").read_text()
    assert_serves(usr, tiny_model)
