"""Making small git repositories."""

import os
import subprocess
import textwrap

IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]


def git(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    done = subprocess.run(
        ["git", *IDENTITY, *arguments], cwd=folder, env=environment, capture_output=True, check=True
    )
    return done.stdout.decode().strip()


def write(folder, files):
    """Write text (dedented) or bytes to each path, or delete the path for None."""
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (folder / path).unlink()
        else:
            (folder / path).write_bytes(
                content if isinstance(content, bytes) else textwrap.dedent(content).encode()
            )


def commit(folder, files):
    write(folder, files)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")
