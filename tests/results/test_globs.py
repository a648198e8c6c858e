import os

import pytest
from hypothesis import given, strategies as st

from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.results._globs import find_files, matches

PROJECT = [
    ".github/ci.py",
    "README.md",
    "app/[id]/page.tsx",
    "main.py",
    "src/a.py",
    "src/deep/b.py",
    "src/deep/c.txt",
    "tests/test_a.py",
]
PASSED_OVER_BY_NAME = [".git/hook.py", "src/__pycache__/a.py", "web/node_modules/lib/index.py"]
PASSED_OVER_BY_CONTENT = ["env/pyvenv.cfg", "env/lib/site.py", ".cache/CACHEDIR.TAG", ".cache/x.py"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for path in PROJECT + PASSED_OVER_BY_NAME + PASSED_OVER_BY_CONTENT:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return folder


@pytest.fixture
def listed(monkeypatch):
    """The names of the folders that have been listed."""
    names, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: names.append(os.path.basename(path)) or scandir(path))
    return names


@pytest.mark.parametrize(
    ("globs", "expected"),
    [
        (["**"], PROJECT),
        (["."], PROJECT),
        ([], []),
        (["*.py"], ["main.py"]),
        (["*/*.py"], [".github/ci.py", "src/a.py", "tests/test_a.py"]),
        (["./src/**/*.py", "src/a.py"], ["src/a.py", "src/deep/b.py"]),
        (["src\\deep\\*.{py,txt}"], ["src/deep/b.py", "src/deep/c.txt"]),
        (["{main.py,src/deep/b.py}"], ["main.py", "src/deep/b.py"]),
        (["src/deep"], ["src/deep/b.py", "src/deep/c.txt"]),
        (["!tests", "**/*.py", "!**/deep/**", "!.*/*"], ["main.py", "src/a.py"]),
        (["main.py", "!*.py"], []),
        (["app/[id]/page.tsx"], ["app/[id]/page.tsx"]),
        (["missing.py", "missing/*.py", "main.py/*"], []),
        (["web/node_modules/lib/*.py", "env/lib"], ["env/lib/site.py", "web/node_modules/lib/index.py"]),
    ],
)
def test_globs_find_their_files_in_order(project, globs, expected):
    assert find_files(project, globs) == expected


PARTS = st.sampled_from(["*", "**", "*.py", "src", "deep", "web", "node_modules", "{src,tests}", "a.py"])
GLOBS = st.tuples(st.sampled_from(["", "", "!"]), st.lists(PARTS, min_size=1, max_size=3).map("/".join))


@given(st.lists(GLOBS.map("".join), max_size=3))
def test_finding_and_matching_agree(project, globs):
    found = [path for path in find_files(project, globs) if path not in PASSED_OVER_BY_CONTENT]
    assert found == sorted(path for path in PROJECT + PASSED_OVER_BY_NAME if matches(path, globs))


def test_a_literal_path_lists_no_folder(project, listed):
    assert find_files(project, ["src/a.py", "gone.py"]) == ["src/a.py"]
    assert listed == []


def test_folders_that_cannot_match_are_not_entered(project, listed):
    find_files(project, ["**/*.py", "!src/deep/**"])
    assert {".git", "node_modules", "__pycache__", "lib", "deep"}.isdisjoint(listed)
    listed.clear()
    find_files(project, ["src/*.py"])
    assert listed == ["src"]


def test_links_neither_leave_the_work_folder_nor_loop(tmp_path):
    work, outside = tmp_path / "work", tmp_path / "outside"
    for folder in (work, outside):
        folder.mkdir()
        (folder / "a.py").touch()
    links = {"in.py": "a.py", "out.py": outside / "a.py", "out": outside, "loop": ".", "self.py": "self.py"}
    for name, target in links.items():
        (work / name).symlink_to(target)
    os.mkfifo(work / "pipe.py")
    (tmp_path / "alias").symlink_to(work)

    globs = ["**/*.py", "out/*.py", "out/a.py", "out", "out.py", "self.py", "pipe.py"]
    assert find_files(work, globs) == find_files(tmp_path / "alias", globs) == ["a.py", "in.py"]


@pytest.mark.parametrize("glob", ["/src/*.py", "../a.py", "src/../../a.py", "C:\\src\\a.py", "", "!"])
def test_a_glob_outside_the_work_folder_is_refused(project, glob):
    with pytest.raises(InvalidInputError, match="inside the work folder"):
        find_files(project, [glob])
