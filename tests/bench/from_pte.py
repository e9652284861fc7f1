"""The measurements that start from a .pte file."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.bench.timing import Clock, Figures, Stopwatch, medians
from tests.harness import BUILD, NEUTRONC, Daemon, wait_until
from tests.harness.cli import Word, clean_environment

BARE_GRPC = BUILD / "test-bin/bare_grpc"
TIME_PLAN = BUILD / "test-bin/time_plan"
CALLS_IN_A_ROW = 500


def _run(*command: Word) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, stdout=subprocess.PIPE, text=True, check=True, env=clean_environment({})
    ).stdout


@contextmanager
def _bare_server(reply: Path) -> Iterator[tuple[str, int]]:
    """Gives its address and process id."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        with subprocess.Popen([BARE_GRPC, "serve", f"unix:{socket}", reply]) as server:
            try:
                wait_until(socket.exists, "the bare server to start")
                yield f"unix:{socket}", server.pid
            finally:
                server.kill()


@dataclass(frozen=True)
class Timer:
    model: Path
    clock: Clock
    repeats: int

    def _seconds(self, server_pid: int, *command: Word) -> float:
        with Stopwatch(self.clock, server_pid) as stopwatch:
            _run(*command)
        return stopwatch.seconds

    def _compile(self, daemon: Daemon, *flags: Word) -> list[Word]:
        return [
            NEUTRONC,
            "compile",
            "--server",
            daemon.address,
            self.model,
            "-o",
            daemon.folder / "out",
            *flags,
        ]

    def cold(self) -> list[Figures]:
        """The whole neutronc process with an empty cache: in a daemon that has just started, then again."""

        def once() -> Figures:
            with Daemon() as daemon:
                idle = daemon.peak_memory_bytes()
                first = self._seconds(daemon.pid, *self._compile(daemon))
                daemon.settle()
                peak = daemon.peak_memory_bytes()
                daemon.cli.run("cache", "purge", "--all")
                again = self._seconds(daemon.pid, *self._compile(daemon))
                assert daemon.metrics().total("neutrond_cache_hits_total") == 0
                return {"first": first, "cold": again, "daemon_peak": peak, "daemon_extra": peak - idle}

        return [once() for _ in range(self.repeats)]

    def analyze(self) -> Figures:
        """The whole neutronc process, as the first request of a daemon."""

        def once() -> Figures:
            with Daemon() as daemon:
                command: list[Word] = [NEUTRONC, "analyze", "--server", daemon.address, self.model]
                return {"analyze": self._seconds(daemon.pid, *command)}

        return medians(once() for _ in range(self.repeats))

    def plan(self) -> list[Figures]:
        """Each run has a new process, because no job finds the heap and the caches warm from its twin."""
        runs = [_run(TIME_PLAN, self.model).split() for _ in range(self.repeats)]
        return [{"plan": float(cpu if self.clock == "cpu" else wall)} for wall, cpu in runs]

    def hits(self) -> Figures:
        """One hit as a whole process, and many in a row on one connection. Each has its floor beside it."""
        with Daemon() as daemon:
            report, reply, output = (daemon.folder / name for name in ("report.json", "reply", "out"))
            peak = daemon.folder / "peak"
            # A child of this large process would inherit its peak.
            _run("/usr/bin/time", "--format=%M", f"--output={peak}", *self._compile(daemon))
            _run(*self._compile(daemon, "--report", report))
            assert json.loads(report.read_text())["run"]["cache"] == "CACHE_OUTCOME_HIT"
            shutil.copy(output, reply)
            count = CALLS_IN_A_ROW if reply.stat().st_size < 500_000 else CALLS_IN_A_ROW // 20

            def call(address: str, pid: int, calls: int) -> float:
                seconds = self._seconds(pid, BARE_GRPC, "call", address, self.model, output, calls)
                assert output.stat().st_size >= reply.stat().st_size, "the reply lacks the program"
                return seconds / calls

            with _bare_server(reply) as bare:
                return {"client_peak": int(peak.read_text()) * 1024} | medians(
                    {
                        "hit": self._seconds(daemon.pid, *self._compile(daemon)),
                        "hit_floor": call(*bare, 1),
                        "hit_in_a_row": call(daemon.address, daemon.pid, count),
                        "hit_in_a_row_floor": call(*bare, count),
                    }
                    for _ in range(self.repeats)
                )
