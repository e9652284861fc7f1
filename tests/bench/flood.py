"""One tenant floods two replicas with compiles, while another gets hits and compiles a few models.

    PYTHONPATH=client/python/src python -m tests.bench.flood [--compiles N]

The converter is the SDK's test double, which keeps a core busy for a second. The second tenant never retries.
Exits with 1 if it has a failure, a hit takes over twice as long as alone, or a compile waits for more than
one conversion.
"""

import argparse
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.e2e.models import chain
from tests.e2e.tenants import Tenant, outcome, token_of, write_tokens
from tests.e2e.wire import Stream, job_for
from tests.farm.calls import connect
from tests.farm.models import Models
from tests.farm.servers import Redis, total
from tests.harness import Daemon, wait_until
from tests.sdk_double import SdkDouble

# More than a replica's workers and queue places, so that the flood is refused all the time.
FLOODERS_PER_REPLICA = 75
# A model of 1 MB is too large for this memory tier, and so comes from the disk.
FLAGS = ("--workers", 4, "--sdk-runs", 1, "--cache-memory", "512KiB")
HITS_PER_ROUND = 50
ALLOWED_SLOWDOWN = 2


@dataclass
class Replica:
    daemon: Daemon
    sdk: SdkDouble
    vision: Tenant


def flood(addresses: Sequence[str], folder: Path) -> None:
    """Compiles new models until it is ended, and waits as told after a refusal."""
    os.nice(10)  # In a farm, these clients would not take the cores of the daemons and of the other tenant.
    models, seeds = Models(folder, 1024), itertools.count()

    def compile_for_ever(address: str) -> None:
        channel = connect(address)
        for model in map(models.__getitem__, seeds):
            job = job_for(model)
            while True:
                stream = Stream(channel, job, model, token=token_of("audio"), timeout=3600)
                if stream.wants_upload():
                    stream.send(chunk=model)
                if stream.finish().code != "RESOURCE_EXHAUSTED":
                    break
                time.sleep(1 + int(dict(stream.call.trailing_metadata())["grpc-retry-pushback-ms"]) / 1000)

    for address in [*addresses] * FLOODERS_PER_REPLICA:
        threading.Thread(target=compile_for_ever, args=[address]).start()
    threading.Event().wait()


class Worker:
    """The tenant that only wants its work done."""

    def __init__(self, folder: Path, replicas: Sequence[Replica]) -> None:
        self.failures: Counter[str] = Counter()
        self._folder = folder
        self._replicas = replicas
        small, large = Models(folder, 256)[0], Models(folder, 1024)[0]
        self._hits: dict[str, Callable[[Tenant], Stream]] = {
            "from memory": lambda tenant: tenant.ask(small),
            "from disk": lambda tenant: tenant.ask(large),
            "with an upload": lambda tenant: tenant.submit(large, proof=False),
        }
        for model in (small, large):
            self._expect("miss", replicas[0].vision.submit(model))
        replicas[0].daemon.settle()

    def time_hits(self, seconds: dict[str, list[float]]) -> None:
        for _, replica, kind in itertools.product(range(HITS_PER_ROUND), self._replicas, self._hits):
            start = time.perf_counter()
            self._expect("hit", self._hits[kind](replica.vision))
            seconds[kind].append(time.perf_counter() - start)

    def conversions_waited_for(self, replica: Replica, seed: int) -> int:
        """Asks just as one of the flood's has begun, which is the worst moment."""
        model = chain(self._folder / "two.pte", "mm", "mm", seed=seed).read_bytes()
        earlier = len(replica.sdk.runs)
        wait_until(lambda: len(replica.sdk.runs) > earlier, "a conversion to begin")
        running = len(replica.sdk.runs) - 1
        self._expect("miss", replica.vision.submit(model))
        return [len(run["operators"]) for run in replica.sdk.runs[running:]].index(2)

    def _expect(self, wanted: str, stream: Stream) -> None:
        if (ending := outcome(stream)) != wanted:
            self.failures[ending] += 1


def start_replicas(stack: ExitStack, folder: Path) -> list[Replica]:
    redis = Redis(folder)
    stack.callback(redis.kill)
    shared = ["--tokens", write_tokens(folder / "tokens.toml"), "--redis", redis.url]
    replicas = []
    for name in ("first", "second"):
        sdk = SdkDouble(folder / name)
        sdk.behave(cpu_seconds=1)
        daemon = stack.enter_context(Daemon(*FLAGS, *map(str, shared), "--sdk", sdk.python))
        replicas.append(
            Replica(daemon, sdk, Tenant("vision", daemon, stack.enter_context(connect(daemon.address))))
        )
    return replicas


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--compiles", type=int, default=6)
    compiles = parser.parse_args().compiles
    alone: dict[str, list[float]] = defaultdict(list)
    flooded: dict[str, list[float]] = defaultdict(list)
    waits = []

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        replicas = start_replicas(stack, folder)
        daemons = [replica.daemon for replica in replicas]
        worker = Worker(folder, replicas)
        worker.time_hits(alone)

        # In a process of its own, so that it shares no interpreter lock with the tenant that is timed.
        addresses = [daemon.address for daemon in daemons]
        flooder = multiprocessing.get_context("spawn").Process(target=flood, args=[addresses, folder])
        flooder.start()
        stack.callback(flooder.kill)
        wait_until(
            lambda: all(total([each], "tenant_requests_total", outcome="refused") for each in daemons),
            "full queues",
        )
        for number in range(compiles):
            worker.time_hits(flooded)
            waits.append(worker.conversions_waited_for(replicas[number % 2], seed=2 * number))
        queued = total(daemons, "jobs_queued", lane="compile")
        refused = total(daemons, "tenant_requests_total", tenant="audio", outcome="refused")
        flooder.kill()
        for daemon in daemons:
            daemon.settle()
        worker.time_hits(alone)

    print(f"The flood had {queued:.0f} compiles queued, and was refused {refused:.0f} times.")
    print("hit             alone ms  flooded ms  ratio  ratio of 95th percentiles")
    ratios = []
    for kind in alone:
        usual, now = (statistics.median(times[kind]) for times in (alone, flooded))
        usual_tail, tail = (statistics.quantiles(times[kind], n=20)[-1] for times in (alone, flooded))
        ratios.append(now / usual)
        print(
            f"{kind:14}  {1000 * usual:8.2f}  {1000 * now:10.2f}  {now / usual:5.2f}",
            f"{tail / usual_tail:26.2f}",
        )
    print("Conversions that each compile waited for:", *waits)
    print("Failures:", dict(worker.failures) or "none")
    return int(bool(worker.failures) or max(ratios) > ALLOWED_SLOWDOWN or max(waits) > 1)


if __name__ == "__main__":
    sys.exit(main())
