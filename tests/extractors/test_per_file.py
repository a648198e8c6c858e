import pickle

import pytest

from prefect_agentcore import extractors
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.extractors import files, python_symbols
from prefect_agentcore.results import Fact

TREE = dict.fromkeys(["a.py", "bin/serve", "src/b.py", "src/notes.txt", "tests/c.py"], "X = 1")


@pytest.mark.parametrize(
    ("globs", "changed", "read"),
    [
        ([], [], ["a.py", "src/b.py", "tests/c.py"]),
        (["!tests"], ["tests/c.py"], ["a.py", "src/b.py"]),
        (["src/**"], [], ["src/b.py"]),
        (["bin/serve", "src/*.txt"], [], ["bin/serve", "src/notes.txt"]),
        (["a.py"], ["src/b.py", "src/notes.txt", "gone.py"], ["a.py", "src/b.py"]),
    ],
)
def test_an_extractor_reads_its_own_files_and_recorded_ones_of_its_type(
    extract, warned, globs, changed, read
):
    assert [fact.path for fact in extract(python_symbols(*globs), TREE, changed=changed)] == read
    assert warned == []


def test_files_lists_what_exists(extract):
    facts = extract(files("bin"), TREE, changed=["a.py", "gone.py"])
    assert facts == [Fact(kind="file", name=path, path=path) for path in ["a.py", "bin/serve"]]


def test_a_recorded_file_outside_the_work_folder_is_not_read(extract, tmp_path):
    (tmp_path / "outside.py").write_text("X = 1")
    (tmp_path / "work").mkdir()
    (tmp_path / "work/link.py").symlink_to(tmp_path / "outside.py")
    changed = ["../outside.py", "link.py", str(tmp_path / "outside.py")]
    assert extract(python_symbols(), {}, changed=changed, workdir=tmp_path / "work") == []


def test_a_file_over_the_limit_is_refused(extract, warned):
    assert extract(python_symbols(), {"big.py": b"#" * (16 * 2**20 + 1)}) == []
    assert warned == ["python_symbols: big.py is larger than the limit of 16,777,216 bytes."]


@pytest.mark.parametrize("name", extractors.__all__)
def test_extractors_pickle_and_print_the_same_in_every_process(name):
    extractor = getattr(extractors, name)("src/**")
    assert pickle.loads(pickle.dumps(extractor)) == extractor
    assert repr(extractor.extract) == f"{name}('src/**')"


@pytest.mark.parametrize(("glob", "advice"), [(["a.py"], "a string of its own"), ("/a.py", "relative")])
def test_a_bad_glob_fails_where_it_is_declared(glob, advice):
    with pytest.raises(InvalidInputError, match=advice):
        python_symbols(glob)
