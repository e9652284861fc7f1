from contextlib import ExitStack

import grpc
import pytest

from tests.e2e.models import chain
from tests.sdk_double import SdkDouble


@pytest.fixture(scope="session")
def whole(tmp_path_factory):
    """A model that the NPU takes whole."""
    return chain(tmp_path_factory.mktemp("whole") / "whole.pte", "mm", "mm")


@pytest.fixture(scope="session")
def split(tmp_path_factory):
    """Two partitions with sin_0 between them, and cos_0 at the end."""
    return chain(tmp_path_factory.mktemp("split") / "split.pte", "mm", "sin", "mm", "cos")


@pytest.fixture
def connect():
    """Opens a plain channel to a daemon."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0), ("grpc.http2.bdp_probe", 0)]
    options.append(("grpc.max_receive_message_length", -1))
    with ExitStack() as stack:
        yield lambda daemon: stack.enter_context(grpc.insecure_channel(daemon.address, options))


@pytest.fixture
def held_sdk(tmp_path):
    """An SDK double whose runs wait until `release()` is called."""
    sdk = SdkDouble(tmp_path / "sdk")
    sdk.behave(gate=str(tmp_path / "gate"))
    sdk.release = (tmp_path / "gate").touch
    return sdk
