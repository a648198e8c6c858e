"""Every command in this folder's tests is only classified. None is ever run."""

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder with secrets in it, links to them, and a home folder beside it."""
    files = [
        "home/.ssh/id_rsa",
        "home/notes.txt",
        "project/.env",
        "project/README.md",
        "project/config/server.pem",
        "project/config/app.toml",
        "project/src/app.py",
        "project/src/cart.py",
        "project/tests/test_app.py",
        "project/scripts/test.sh",
    ]
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("placeholder\n")
    folder = tmp_path / "project"
    (folder / "shortcut").symlink_to(".env")
    (folder / "keys").symlink_to(tmp_path / "home/.ssh")
    (folder / "vendor").mkdir()
    (folder / "vendor/settings").symlink_to("../.env")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(folder)
    return folder
