import re
from contextlib import ExitStack

import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.support.folders import numbered, write
from tests.support.openai_stub import OpenAIStub


@pytest.fixture
def repo(prefect_server, tmp_path, monkeypatch):
    """A work folder with one file of 20 lines, beside the current folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "")  # A private step adds to it.
    return write(tmp_path / "repo", {"app.py": numbered(20)})


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as stack:

        def start(*script):
            stub = stack.enter_context(OpenAIStub(*script))
            stub.use(monkeypatch)
            return stub

        yield start


@pytest.fixture
def get_back(cli, tmp_path_factory):  # noqa: F811
    """Follows a message's advice on how to get files back. Gives the folder."""

    def follow(message):
        command = re.search(r"To get that back: prefect-agentcore (.*) FOLDER", message)[1]
        folder = tmp_path_factory.mktemp("recovered")
        assert cli(*command.split(), str(folder))[0] == 0
        return folder

    return follow


@pytest.fixture
def said(caplog):
    """Gives the one log message that holds these words."""

    def find(words):
        [message] = {record.getMessage() for record in caplog.records if words in record.getMessage()}
        return message

    return find
