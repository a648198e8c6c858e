from contextlib import ExitStack

import pytest

from tests.support.openai_stub import OpenAIStub


@pytest.fixture(autouse=True)
def work_folder(prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def serve(monkeypatch):
    """Starts a scripted model, and points OpenAI's client at it."""
    with ExitStack() as stack:

        def start(*script):
            stub = stack.enter_context(OpenAIStub(*script))
            stub.use(monkeypatch)
            return stub

        yield start
