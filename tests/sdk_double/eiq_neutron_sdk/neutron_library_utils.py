"""The double's list of targets."""

from types import SimpleNamespace

from ._behaviour import BEHAVIOUR


def getNeutronTargets() -> list[SimpleNamespace]:
    return [SimpleNamespace(name=name) for name in BEHAVIOUR.targets]


def isNeutronTarget(name: str) -> bool:
    return name in BEHAVIOUR.targets
