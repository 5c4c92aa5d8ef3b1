"""Putting real load on this machine, and measuring load without brisk's help."""

import ctypes
import os
import resource
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

CPUS = sorted(os.sched_getaffinity(0))
TICKS = os.sysconf("SC_CLK_TCK")


def core_count() -> int:
    files = (f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list" for cpu in CPUS)
    return len({Path(file).read_text() for file in files})


@contextmanager
def hogs(cpus: list[int], each: int) -> Iterator[None]:
    """Processes that spin on those CPUs, and end by themselves if the tests die."""
    spin = ["sh", "-c", f"while kill -0 {os.getpid()}; do :; done"]
    with ExitStack() as stack:
        for cpu in cpus * each:
            hog = stack.enter_context(subprocess.Popen(spin))
            stack.callback(hog.kill)
            os.sched_setaffinity(hog.pid, {cpu})
        yield


def others_seconds() -> float:
    """CPU time so far, of everything but the children that have been waited for."""
    names = {f"cpu{cpu}" for cpu in CPUS}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    ticks = sum(int(count) for row in rows if row[0] in names for count in row[1:4] + row[6:9])
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ticks / TICKS - children.ru_utime - children.ru_stime


def page_out(pid: int, file: Path) -> bool:
    """Has the kernel reclaim a child's pages of a file, as it would if memory were short."""
    process_madvise, pageout = 440, 21
    libc = ctypes.CDLL(None)
    handle = os.pidfd_open(pid)
    try:
        lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
        for line in (line for line in lines if line.endswith(str(file))):
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            span = (ctypes.c_size_t * 2)(start, end - start)
            if libc.syscall(process_madvise, handle, span, ctypes.c_size_t(1), pageout, 0) < 0:
                return False
    finally:
        os.close(handle)
    return True
