"""Clients that compile without a pause, while a test does something to their daemons."""

import hashlib
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import neutrond
from tests.farm.models import Models
from tests.harness import Cli, wait_until

Compile = Callable[[Path, Path], object]


def both_clients(address: str, variables: Callable[[], Mapping[str, str]] = dict) -> list[Compile]:
    """neutronc and Python, with their default retries. `variables` is asked before each call."""

    def with_python(model: Path, output: Path) -> None:
        now = variables()
        client = neutrond.Client(
            address,
            token=now.get("NEUTROND_TOKEN"),
            server_ca=now.get("NEUTROND_SERVER_CA"),
            client_cert=now.get("NEUTROND_CLIENT_CERT"),
            client_key=now.get("NEUTROND_CLIENT_KEY"),
        )
        neutrond.compile(model, server=client, toolchain="reference").save(output)

    def with_neutronc(model: Path, output: Path) -> None:
        Cli(address, variables()).compile(model, output, "--toolchain", "reference")

    return [with_neutronc, with_python]


@contextmanager
def steady_load(
    clients: Sequence[Compile], models: Models, expected: Callable[[bytes], str], folder: Path
) -> Iterator[Callable[[], None]]:
    """Half of the requests are for new models. Every one must give the right program.

    Gives a function that returns once each client has made two more requests from start to end.
    """
    numbers, enough = itertools.count(), threading.Event()
    answers: list[list[tuple[int, str]]] = [[] for _ in clients]

    def keep_compiling(index: int) -> None:
        model, output = folder / f"model{index}.pte", folder / f"program{index}.pte"
        while not enough.wait(0.02):
            seed = 1000 + next(numbers) if len(answers[index]) % 2 else 0
            model.write_bytes(models[seed])
            clients[index](model, output)
            answers[index].append((seed, hashlib.sha256(output.read_bytes()).hexdigest()))

    def go_on() -> None:
        goals = [len(own) + 3 for own in answers]
        wait_until(
            lambda: (
                any(user.done() for user in users)
                or all(len(own) >= goal for own, goal in zip(answers, goals, strict=True))
            ),
            "more requests",
        )
        for user in users:
            if user.done():
                user.result()

    with ThreadPoolExecutor(len(clients)) as pool:
        users = [pool.submit(keep_compiling, index) for index in range(len(clients))]
        try:
            go_on()
            yield go_on
            go_on()
        finally:
            enough.set()
    for user in users:
        user.result()
    for seed, digest in set(itertools.chain(*answers)):
        assert digest == expected(models[seed])
