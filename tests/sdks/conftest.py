from contextlib import ExitStack

import pytest

from tests.support.provider_stub import ProviderStub


@pytest.fixture(autouse=True)
def work_folder(prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def serve(monkeypatch):
    """Starts a scripted provider, and points OpenAI's and Anthropic's clients at it."""
    with ExitStack() as stack:

        def start(*script):
            stub = stack.enter_context(ProviderStub(*script))
            stub.use(monkeypatch)
            return stub

        yield start
