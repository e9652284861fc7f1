from tests.python.conftest import isolated, server  # noqa: F401 - fixtures
