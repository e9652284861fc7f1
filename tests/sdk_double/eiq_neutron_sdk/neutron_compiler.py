"""The double's converter, as SDK 3.2.1 and later name it."""

from types import SimpleNamespace

from ._converter import CompilationContext, find_target
from ._converter import convert as compileModel

__all__ = ["CompilationContext", "compileModel", "getNeutronTarget"]


def getNeutronTarget(name: str) -> SimpleNamespace:
    return SimpleNamespace(name=name, npu=find_target(name))
