import pytest


@pytest.fixture(autouse=True)
def work_folder(prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
