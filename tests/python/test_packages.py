"""scripts/packages on a bare machine: a PATH that holds only stand-ins."""

import shutil
import subprocess

import pytest
from conftest import ROOT

STAND_INS = {
    "id": "echo 1000",
    "sudo": 'echo "sudo $*"',
    "apt-get": "exit 1",
    "pkg-config": 'test "$1" != libedit',
    "clang": "",
    "cmake": "",
}


@pytest.fixture
def packages(tmp_path):
    def run(action, without=()):
        for name in STAND_INS.keys() - without:
            (tmp_path / name).write_text(f"#!{shutil.which('sh')}\n{STAND_INS[name]}\n")
            (tmp_path / name).chmod(0o755)
        command = [ROOT / "scripts/packages", action, "build"]
        return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    return run


def test_install_names_the_missing_packages_first(packages):
    result = packages("install")
    notice, update, install = result.stdout.splitlines()
    assert result.returncode == 0
    assert notice.startswith(
        "Installing missing packages with sudo apt-get: ninja-build libedit-dev"
    )
    assert update.startswith("sudo apt-get update")
    assert "apt-get install" in install
    assert install.endswith(notice.split(":")[1])


@pytest.mark.parametrize(
    ("action", "without"), [("check", []), ("install", ["apt-get"]), ("install", ["sudo"])]
)
def test_otherwise_they_are_listed(packages, action, without):
    result = packages(action, without)
    assert (result.returncode, result.stdout) == (1, "")
    assert " ninja-build libedit-dev" in result.stderr
