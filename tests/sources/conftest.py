import pytest

from tests.support.projects import ProjectFolder


@pytest.fixture
def project(prefect_server, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    folder = ProjectFolder(tmp_path / "project", monkeypatch)
    yield folder
    folder.unload()
