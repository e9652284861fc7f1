"""How the double misbehaves. A run's environment is clean, so its orders come in a file."""

import ctypes
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

HERE = Path(__file__).parent


@dataclass
class Behaviour:
    version: str
    targets: Sequence[str] = ("mcxn94x", "imxrt700", "imx95")
    payload_version: int = 1
    # A name from FAULTS here or from _damage.py. It strikes models that have all the operators in `when`.
    fault: str = ""
    when: Sequence[str] = ()
    only_first_run: bool = False
    at_import: str = ""
    at_merge: str = ""
    # Operators that stay outside the NeutronGraph ("*" for all), and the new name of what each writes.
    refuse: Sequence[str] = ()
    leftover_name: str = "{}"
    # A run goes on only once this many have begun, and once the file `wait_for` exists. "{pid}" in
    # that is the run's process id.
    rendezvous: int = 0
    wait_for: str = ""
    # It then computes for this long.
    cpu_seconds: float = 0
    repeatable: bool = True
    # The NeutronGraph's ports are always reordered; this reorders the model's own too.
    reorder_model: bool = True
    # "given" or "breadth_first": scratch is then the peak in that order of operators, times the factor.
    order: str = ""
    scratch_factor: float = 1


BEHAVIOUR = Behaviour(**json.loads((HERE / "behaviour.json").read_text()))


def record(**entry: object) -> None:
    with (HERE / "journal").open("a") as journal:
        journal.write(json.dumps({"pid": os.getpid(), **entry}) + "\n")


def runs_begun() -> int:
    return (HERE / "journal").read_text().count('"operators"')


def await_go_ahead() -> None:
    go_ahead = BEHAVIOUR.wait_for.replace("{pid}", str(os.getpid()))
    while runs_begun() < BEHAVIOUR.rendezvous or (go_ahead and not Path(go_ahead).exists()):
        time.sleep(0.02)
    while time.process_time() < BEHAVIOUR.cpu_seconds:
        pass


def hang() -> NoReturn:
    for name in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(name, signal.SIG_IGN)
    # In native code that holds the interpreter's lock, as a stuck crash handler is. The time is finite so
    # that a failing test leaves nothing behind for long.
    ctypes.PyDLL(None).sleep(600)
    os._exit(1)


def start_helper(then: Callable[[], object] = hang) -> None:
    """Starts a process that leaves the run's session and loses its parent."""
    ready, announce = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() != 0:
            os._exit(0)
        record()
        os.write(announce, b".")
        then()
    os.read(ready, 1)


def hang_with_helper(then: Callable[[], object] = hang) -> None:
    start_helper(then)
    hang()


def hog_memory() -> None:
    _held = b"\1" * (200 << 20)
    hang()


def write_many_files() -> None:
    for index in range(64):
        Path(f"dump_{index}").write_bytes(bytes(100_000))
    hang()


def flood_log() -> None:
    while True:
        print("progress " * 1000)


def close_log() -> None:
    os.close(1)
    os.close(2)
    hang()


def litter() -> None:
    Path("deep/er").mkdir(parents=True)
    Path("deep/er/file").write_text("litter")
    Path("deep/er").chmod(0)
    Path("link").symlink_to(HERE)
    start_helper()


def complain() -> None:
    sys.stdout.buffer.write(b"\x1b[2Jinternal error \xff\n")
    os._exit(3)


def throw() -> None:
    raise RuntimeError("the double was told to throw")


FAULTS: dict[str, Callable[[], object]] = {
    "exit": complain,
    "quiet_exit": lambda: os._exit(0),
    "exception": throw,
    "segfault": lambda: ctypes.string_at(0),
    "abort": os.abort,
    "kill_own_group": lambda: os.killpg(0, signal.SIGKILL),
    "hang": hang,
    "hang_with_helper": hang_with_helper,
    "hang_with_closed_log": close_log,
    "memory": hog_memory,
    "memory_in_helper": lambda: hang_with_helper(hog_memory),
    "big_file": lambda: Path("dump").write_bytes(bytes(8 << 20)),
    "many_files": write_many_files,
    "flood": flood_log,
    "long_log": lambda: print("x" * 3_000_000),
    "litter": litter,
}


def strike(fault: str) -> None:
    FAULTS[fault]()
