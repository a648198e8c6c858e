"""Making the real folder's installed packages usable in a private folder, with that folder's own code."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

_STARTUP = Path(__file__).with_name("_startup")
_MAX_SCRIPT_BYTES = 2**16


def redirect_python_imports() -> None:
    """In each Python that this process starts from now on. Outside a private folder that does nothing."""
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    if str(_STARTUP) not in paths:
        os.environ["PYTHONPATH"] = os.pathsep.join([str(_STARTUP), *paths])


def lend(path: str, real: Path, copy: Path) -> None:
    """Let an ignored file or folder of the real folder be used at the same path in the copy."""
    source, target = real / path, copy / path
    if (source / "pyvenv.cfg").is_file():
        _lend_virtual_environment(source, target)
    elif source.name == "node_modules" and source.is_dir():
        _lend_node_modules(source, target)
    else:
        target.symlink_to(source)


def _lend_virtual_environment(source: Path, target: Path) -> None:
    """An empty environment on top of the real one. What a step installs stays in it."""
    (target / "bin").mkdir(parents=True)
    shutil.copy(source / "pyvenv.cfg", target)
    for program in source.glob("bin/*"):
        lent = target / "bin" / program.name
        if program.is_symlink() or program.is_dir() or program.stat().st_size > _MAX_SCRIPT_BYTES:
            lent.symlink_to(program.resolve())
        else:  # A script names its interpreter, and `activate` its environment.
            lent.write_bytes(program.read_bytes().replace(bytes(source), bytes(target)))
            shutil.copymode(program, lent)
    for packages in source.glob("lib/*/site-packages"):
        own = target / packages.relative_to(source)
        own.mkdir(parents=True)
        startup = str(_STARTUP / "sitecustomize.py")
        (own / "real-folder.pth").write_text(
            f"import site; site.addsitedir({str(packages)!a})\nimport runpy; runpy.run_path({startup!a})\n"
        )


def _lend_node_modules(source: Path, target: Path) -> None:
    """A link to each package. That of a workspace is relative, so as it is it leads to the copy's."""
    target.mkdir()
    for package in source.iterdir():
        lent = target / package.name
        if package.is_symlink():
            lent.symlink_to(package.readlink())
        elif package.is_dir() and package.name.startswith(("@", ".bin")):
            _lend_node_modules(package, lent)
        else:
            lent.symlink_to(package)
