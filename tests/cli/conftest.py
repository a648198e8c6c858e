import pytest

from prefect_agentcore.cli import main


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        code = main(arguments)
        return code, *capsys.readouterr()

    return call
