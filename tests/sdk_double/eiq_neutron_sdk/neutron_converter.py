"""The double's converter, as SDKs before 3.2.1 name it."""

from types import SimpleNamespace

from ._converter import CompilationContext, find_target
from ._converter import convert as convertModel

__all__ = ["CompilationContext", "convertModel", "getNeutronTarget"]


def getNeutronTarget(name: str) -> SimpleNamespace:
    return SimpleNamespace(name=name, **vars(find_target(name)))
