"""Making and comparing work folders."""

import os
import subprocess

from prefect_agentcore.files._work_tree import files_in


def contents(folder):
    """By path: a link's target, or a file's bytes and whether it may be run. `.git` folders are left out."""
    found = {}
    for path in files_in(folder):
        place = folder / path
        if place.is_symlink():
            found[path] = os.readlink(place)
        elif ".git" not in path.split("/"):
            found[path] = place.read_bytes(), bool(place.stat().st_mode & 0o100)
    return found


def texts(folder):
    return {path: (folder / path).read_text() for path in contents(folder)}


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def numbered(count):
    return "".join(f"line {number}\n" for number in range(1, count + 1))


def git(folder, *arguments, stdin=None):
    """The user's own git."""
    command = ["git", "-c", "user.name=test", "-c", "user.email=", *arguments]
    return subprocess.run(command, cwd=folder, input=stdin, check=True, capture_output=True).stdout.decode()


def committed(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    return folder
