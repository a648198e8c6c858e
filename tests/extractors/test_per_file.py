import pickle

import pytest

from prefect_agentcore import extractors
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.extractors import files, python_symbols
from prefect_agentcore.results import Fact
from tests.results.ledger import Graph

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


ENDPOINT = '{"openapi": "3",\n\t"paths": {"/a": {"get": {}}}}'


@pytest.mark.parametrize(
    ("extractor", "path", "text", "name", "specifier"),
    [
        (python_symbols(), "src/Models.PY", "X = 1", "X", "Models"),
        (python_symbols("src"), "src/a.Py", "X = 1", "X", "a"),
        (python_symbols("*.PY"), "a.py", "X = 1", "X", "a"),
        (extractors.markdown_sections(), "README.MD", "# Hello", "Hello", None),
        (extractors.openapi_endpoints(), "shop.openapi.JSON", ENDPOINT, "GET /a", None),
        (extractors.typescript_symbols(), "App.TSX", "export const A = () => <p>a</p>", "A", "./App"),
        (extractors.typescript_symbols(), "a.D.MTS", "import 'b'\ninterface A {}", "A", "./a.mjs"),
        (files("{*.txt,*.csv}"), "A.CSV", "", "A.CSV", None),
    ],
)
def test_extensions_match_in_any_case(tmp_path, extractor, path, text, name, specifier):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text(text)
    entry = Graph(tmp_path).run("step", extract=extractor)
    assert [(fact.name, fact.specifier) for fact in entry.facts] == [(name, specifier)]


def test_an_exclusion_matches_its_extension_in_any_case(extract):
    assert extract(python_symbols("!*_pb2.py"), {"a_pb2.PY": "X = 1"}, changed=["a_pb2.PY"]) == []


@pytest.mark.parametrize(
    ("name", "path", "text", "warns"),
    [
        ("python_symbols", "a.py", "if TYPE_CHECKING:\n  class A: ...", True),
        ("python_symbols", "a.py", "match system:\n  case 1:\n    def f(): ...", True),
        ("python_symbols", "a.py", "def _helper():\n  def inner(): ...", False),
        ("python_symbols", "a.py", "__all__ = []\nclass A: ...", False),
        ("python_symbols", "a.py", "try:\n  from b import f\nexcept ImportError:\n  def f(): ...", False),
        ("python_symbols", "__init__.py", "", False),
        ("typescript_symbols", "a.ts", "interface A {}", True),
        ("typescript_symbols", "a.ts", "const f = () => 1", True),
        ("typescript_symbols", "a.cts", "module.exports = { a: 1 }", True),
        ("typescript_symbols", "a.ts", "import a from 'a'\nconst b = a()\nb.run()", False),
        ("typescript_symbols", "a.ts", "export * from './b'", False),
        ("openapi_endpoints", "openapi.yaml", "paths: {/a: {get: {}}}", True),
        ("openapi_endpoints", "openapi.yaml", "openapi: 3\npaths: {a: {GET: {}}}", True),
        ("openapi_endpoints", "openapi.yaml", "openapi: 3\npaths: {/a: {$ref: gone.yaml}}", True),
        ("openapi_endpoints", "openapi.yaml", "openapi: 3\npaths: {}", False),
        ("markdown_sections", "a.md", "<h1>Title</h1>", True),
        ("markdown_sections", "a.md", "##Title", True),
        ("markdown_sections", "a.md", "#12 is fixed.\n\n```\n##Code\n```", False),
    ],
)
def test_a_file_that_plainly_defines_things_and_gives_no_fact_warns(extract, warned, name, path, text, warns):
    assert extract(getattr(extractors, name)(), {path: text}) == []
    assert [path in warning for warning in warned] == [True] * warns


def test_many_files_without_facts_make_one_warning(extract, warned):
    extract(extractors.typescript_symbols(), {f"{name}.ts": "class A {}" for name in "abcdefg"})
    assert warned == [
        "typescript_symbols: no facts from a.ts, b.ts, c.ts, d.ts, e.ts and 2 more: "
        "only what is declared with `export` is read."
    ]


def test_a_refresh_leaves_no_fact_under_an_import_path_that_has_changed(tmp_path):
    (tmp_path / "acme/shop").mkdir(parents=True)
    (tmp_path / "acme/shop/__init__.py").write_text("")
    (tmp_path / "acme/shop/api.py").write_text("X = 1")
    graph = Graph(tmp_path)
    assert [fact.specifier for fact in graph.run("write", extract=python_symbols()).facts] == ["shop.api"]
    (tmp_path / "acme/shop/__init__.py").write_text("import acme.shop.api")
    graph.run("edit", "write")
    assert [fact.specifier for fact in graph.view("edit").facts()] == ["acme.shop.api"]
