"""Sends many mixed requests to one daemon, checks every program's bytes, and watches the daemon's memory.

    PYTHONPATH=client/python/src python -m tests.bench.soak [--requests N]

The right answers come from a second daemon that caches nothing. Exits with 1 if an answer is wrong or the
memory grows.
"""

import argparse
import functools
import hashlib
import os
import random
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import grpc

from tests.farm.calls import Call, connect
from tests.farm.models import Models
from tests.farm.servers import Redis, total
from tests.harness import Daemon

MIB = 1 << 20
CLIENTS = 8
ROUNDS = 10
# The tiers are small, so that all of them evict for most of the run.
TIER_FLAGS = ("--cache-memory", "16MiB", "--cache-disk", "48MiB")
# Layer widths, for models of 6 KB, 70 KB and 1 MB, and how often each is asked for.
WIDTHS = {64: 60, 256: 36, 1024: 4}
KINDS = {"popular": 55, "rare": 20, "new": 8, "analyze": 5, "no cache": 3, "abandoned": 5, "damaged": 4}
POPULAR_MODELS, RARE_MODELS = 10, 400
# More than fit in the daemon's 4 MiB for labels, which the mix alone would take the whole run to fill.
WARM_UP_LABELS = 5000
# The allocator keeps what the busiest moment needed, so a flat line still wanders a little.
ALLOWED_GROWTH = 1.10


@dataclass(frozen=True)
class Request:
    kind: str
    width: int
    seed: int
    int8_inputs: bool


def draw_request(number: int) -> Request:
    dice = random.Random(number)
    kind = dice.choices(list(KINDS), list(KINDS.values()))[0]
    width = dice.choices(list(WIDTHS), list(WIDTHS.values()))[0]
    if kind in ("new", "abandoned"):
        seed = RARE_MODELS + number
    else:
        seed = dice.randrange(POPULAR_MODELS if kind == "popular" else RARE_MODELS)
    return Request(kind, width, seed, dice.random() < 0.25)


class Soak:
    def __init__(self, folder: Path, subject: grpc.Channel, witness: grpc.Channel) -> None:
        self._models = {width: Models(folder, width) for width in WIDTHS}
        self._subject = subject
        self._witness = witness
        self._expected = functools.cache(self._ask_witness)

    def send(self, request: Request) -> str:
        """Returns how the request ended. Faults start with "WRONG"."""
        model = self._models[request.width][request.seed]
        try:
            return self._judge(request, model[: len(model) // 2] if request.kind == "damaged" else model)
        except grpc.RpcError as error:
            if request.kind == "damaged" and error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                return "refused as damaged"
            return f"WRONG: {error.code().name} for {request.kind}"

    def _judge(self, request: Request, model: bytes) -> str:
        call = Call(
            self._subject,
            model,
            options={"int8_inputs": request.int8_inputs},
            label=f"model-{request.seed}",
            analyze_only=request.kind == "analyze",
            no_cache=request.kind == "no cache",
        )
        if request.kind == "abandoned":
            call.upload(0.5 if request.seed % 2 else 1)
            call.cancel()
            return "abandoned"
        answer = call.finish()
        if request.kind == "damaged":
            return "WRONG: a damaged model was accepted"
        if request.kind == "analyze":
            is_right = answer.report.input_sha256 == hashlib.sha256(model).hexdigest()
            return "analyzed" if is_right else "WRONG: another model's analysis"
        is_right = answer.digest == self._expected(request.width, request.seed, request.int8_inputs)
        return answer.cache if is_right else "WRONG: other bytes"

    def _ask_witness(self, width: int, seed: int, int8_inputs: bool) -> str:
        model = self._models[width][seed]
        return Call(self._witness, model, no_cache=True, options={"int8_inputs": int8_inputs}).finish().digest


def resident_mib(daemon: Daemon) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+) kB", Path(f"/proc/{daemon.pid}/status").read_text())[0]) / 1024


def fill_labels(soak: Soak, first_seed: int) -> Counter[str]:
    seeds = range(first_seed, first_seed + WARM_UP_LABELS)
    with ThreadPoolExecutor(CLIENTS) as clients:
        return Counter(clients.map(soak.send, (Request("new", min(WIDTHS), seed, False) for seed in seeds)))


def run_rounds(soak: Soak, daemon: Daemon, requests: int) -> tuple[Counter[str], list[float]]:
    """Returns the endings, and the daemon's median memory in each round."""
    endings: Counter[str] = Counter()
    memory = []
    print("requests  resident MiB  open files")
    with ThreadPoolExecutor(CLIENTS) as clients:
        for done in range(1, ROUNDS + 1):
            numbers = range(endings.total(), requests * done // ROUNDS)
            readings = []
            for ending in clients.map(soak.send, map(draw_request, numbers)):
                endings[ending] += 1
                readings.append(resident_mib(daemon))
            memory.append(statistics.median(readings))
            files = len(os.listdir(f"/proc/{daemon.pid}/fd"))
            print(f"{endings.total():8}  {memory[-1]:12.1f}  {files:10}", flush=True)
    return endings, memory


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=50_000)
    requests = parser.parse_args().requests

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = Redis(folder, "--maxmemory", "128mb", "--maxmemory-policy", "allkeys-lru")
        stack.callback(redis.kill)
        daemon = stack.enter_context(Daemon(*TIER_FLAGS, "--redis", redis.url))
        witness = stack.enter_context(Daemon())
        channels = [stack.enter_context(connect(each.address)) for each in (daemon, witness)]

        soak = Soak(folder, *channels)
        if (warm_up := fill_labels(soak, RARE_MODELS + requests)) != {"miss": WARM_UP_LABELS}:
            sys.exit(f"each request of the warm-up should miss: {dict(warm_up)}")
        start = time.monotonic()
        endings, memory = run_rounds(soak, daemon, requests)
        print(f"{time.monotonic() - start:.0f} s; peak {daemon.peak_memory_bytes() / MIB:.1f} MiB")
        for ending, count in endings.most_common():
            print(f"{count:8}  {ending}")
        for tier in ("memory", "disk", "redis"):
            names = ("hits", "evictions", "damaged", "errors")
            print(
                f"{tier}:",
                ", ".join(f"{total([daemon], f'cache_{n}_total', tier=tier):.0f} {n}" for n in names),
            )

    # The tiers fill during the first round.
    growth = statistics.mean(memory[-3:]) / statistics.mean(memory[1:4])
    print(f"memory in the last three rounds, against rounds 2 to 4: {growth:.2f}")
    return int(growth > ALLOWED_GROWTH or any(ending.startswith("WRONG") for ending in endings))


if __name__ == "__main__":
    sys.exit(main())
