"""Runs worker.py in a child process, and sees that nothing of the run outlives it or the daemon.

    warden.py MAX_FILE_BYTES WORKER_ARGUMENT...

The daemon holds the other end of standard input. When that closes, because the daemon gave up or died,
the warden ends the run and removes its directory. Otherwise it ends as the worker did. It never loads
the SDK, so no fault of the converter can stop it.
"""

from __future__ import annotations

import ctypes
import os
import resource
import runpy
import shutil
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
NICENESS = 10


def prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def give_way() -> None:
    """Converters keep every core busy, and the daemon's hits would wait behind them."""
    os.nice(NICENESS)
    with suppress(OSError):  # Where the kernel shares time among sessions, and this is one of its own.
        Path("/proc/self/autogroup").write_text(str(NICENESS))


def become_worker(max_file_bytes: int, words: list[str]) -> None:
    os.setpgid(0, 0)
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with suppress(ValueError):  # The daemon's own hard limit may be lower.
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    with suppress(OSError):  # When the machine runs out of memory, the converter goes before the daemon.
        Path("/proc/self/oom_score_adj").write_text("1000")
    runpy.run_path("worker.py")["main"](words)
    # The result is written; the SDK's threads and exit handlers get no chance to hang.
    os._exit(0)


def children() -> list[int]:
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            parent = Path("/proc", entry, "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                found.append(int(entry))
    return found


def end_descendants() -> None:
    """Orphans become our children, even those that left the session, so each round takes a generation."""
    with suppress(ChildProcessError):
        while True:
            for child in children():
                os.kill(child, signal.SIGKILL)
            os.wait()


def guard(worker: int) -> None:
    directory = os.getcwd()
    over, abandoned = threading.Event(), threading.Event()

    def await_daemon() -> None:
        os.read(0, 1)
        abandoned.set()
        over.set()

    statuses = []

    def await_worker() -> None:
        with suppress(ChildProcessError):
            statuses.append(os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT))
        over.set()

    for watch in (await_daemon, await_worker):
        threading.Thread(target=watch, daemon=True).start()
    over.wait()
    end_descendants()
    if abandoned.is_set() or not statuses or statuses[0] is None:
        shutil.rmtree(directory, ignore_errors=True)
        os._exit(1)
    ending = statuses[0]
    if ending.si_code != os.CLD_EXITED:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(ending.si_status, signal.SIG_DFL)
        os.kill(os.getpid(), ending.si_status)
    os._exit(ending.si_status)


def main() -> None:
    give_way()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    worker = os.fork()
    if worker == 0:
        become_worker(int(sys.argv[1]), sys.argv[2:])
    guard(worker)


if __name__ == "__main__":
    main()
