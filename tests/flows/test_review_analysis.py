"""The review's findings, on small real repositories and without Prefect."""

import pytest
import review
from hypothesis import given, strategies as st
from markdown_it import MarkdownIt

from prefect_agentcore.errors import InvalidInputError
from tests.flows.repositories import commit, git, write


def analyse(root, since=None):
    base = review.find_base(root, since)
    comparison = review.Comparison(root, base["commit"])
    changes = review.changed_files(comparison)
    broken = review.api_changes(comparison, changes)
    facts = [
        *changes,
        *broken,
        *review.stale_uses(comparison, broken),
        *review.new_risks(comparison, changes),
    ]
    return review.build_report(root, base, facts)


@pytest.fixture
def findings(tmp_path):
    """Commit `old`, write `new` over it, and give the findings of one kind as lines of text."""

    def run(kind, old, new):
        commit(tmp_path, old)
        write(tmp_path, new)
        found = [each for each in analyse(tmp_path, "HEAD")["findings"] if each["kind"] == kind]
        details = [f" {each['message']}" if kind == "api" else "" for each in found]
        return [
            f"{f['file']}:{f['line']} {f['subject']}{more}" for f, more in zip(found, details, strict=True)
        ]

    return run


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("\n\n@cache\ndef f(): ...", "", "4 lib.f The function was removed."),
        (
            "class A:\n  def m(self): ...\nclass B(A): ...",
            "class A: ...\nclass B(A): ...",
            "2 lib.A.m The method was removed.",
        ),
        ("def f(a, b): ...", "\ndef f(a): ...", "2 lib.f Parameter `b` was removed."),
        (
            "def f(a=1): ...",
            "def f(a, *, b): ...",
            "1 lib.f Parameter `a` is now required; parameter `b` is now required.",
        ),
        (
            "class A:\n  def m(s): ...\nclass B(A):\n  def m(s, *more): ...",
            "class A:\n  def m(s): ...\nclass B(A): ...",
            "2 lib.B.m Parameter `*more` was removed.",
        ),
        ("def f(a, b): ...", "def f(b, a): ...", "1 lib.f The position of `a`, `b` changed."),
        ("def f(a): ...", "def f(*, a): ...", "1 lib.f Parameter `a` is now keyword-only."),
        ("def f(a=1): ...", "def f(a=2): ...", "1 lib.f The default of `a` went from `1` to `2`."),
        (
            "class A:\n  def m(s): ...",
            "class A:\n  @property\n  def m(s): ...",
            "3 lib.A.m It is now a property.",
        ),
        (
            "class E(KeyError, OSError): ...",
            "class E(OSError): ...",
            "1 lib.E It no longer inherits from `KeyError`.",
        ),
        (
            "from dataclasses import dataclass\n@dataclass\nclass A:\n  a: int",
            "from dataclasses import dataclass\n@dataclass\nclass A:\n  a: int\n  b: int",
            "3 lib.A.__init__ Parameter `b` is now required.",
        ),
    ],
)
def test_a_break_is_reported_at_its_line(findings, old, new, expected):
    assert findings("api", {"lib.py": old}, {"lib.py": new}) == [f"lib.py:{expected}"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import os\ndef _f(): ...", ""),
        ("__all__ = ['a']\na = b = 1", "__all__ = ['a']\na = 2"),
        ("T = TypeVar('T')\nlog = logging.getLogger()", ""),
        ("def f(a, /, *args, **kw) -> int: ...", "def f(x, /, *rest, b=1, **options): ..."),
        ("for name in names:\n  f = make(name)\ntable = 1\ndel table", ""),
        ("def f(a=30): ...", "def f(a=DEFAULT): ..."),
        ("def f(): ...", "f = deprecated(g)"),
        ("def f(): ...", "from other import f"),
        ("def f(): ...", "from _speedups import *"),
        ("def f(): ...", "def __getattr__(name):\n  if name == 'f': return g"),
        ("class A(dict):\n  def get(s): ...\n  def __repr__(s): ...", "class A(dict): ..."),
        ("class A(B):\n  def save(s): super().save()", "class A(B): ..."),
        ("class A:\n  def m(self): ...", "class _B:\n  def m(self): ...\nclass A(_B): ..."),
        ("class A:\n  def __eq__(self, o): ...", "class A:\n  def __eq__(self, other): ..."),
        ("def f(): ...", "def f(:"),
    ],
)
def test_a_change_that_breaks_no_caller_is_not_reported(findings, old, new):
    assert findings("api", {"lib.py": old}, {"lib.py": new}) == []


def test_imports_that_lead_nowhere_do_not_stop_the_comparison(findings):
    classes = "class A:\n  from elsewhere import x\nclass B(A): ...\n"
    old = {"a.py": f"def f(): ...\n{classes}", "b.py": "from a import f"}
    assert findings("api", old, {"a.py": f"from b import f\n{classes}"}) == [
        "a.py:1 a.f The function was removed."
    ]


def test_a_function_that_moved_behind_an_import_is_still_compared(findings):
    new = {"a.py": "from b import f", "b.py": "def f(): ..."}
    assert findings("api", {"a.py": "def f(x): ..."}, new) == ["b.py:1 a.f Parameter `x` was removed."]


def test_only_importable_code_is_api(findings):
    paths = [
        "tests/a.py",
        "pkg/test_a.py",
        "docs/conf.py",
        "examples/a.py",
        "setup.py",
        "pkg/_a.py",
        "a-b.py",
    ]
    assert findings("api", dict.fromkeys(paths, "def f(): ..."), dict.fromkeys(paths, "")) == []


def test_api_goes_by_its_public_name(findings):
    old = {
        "src/shop/__init__.py": "from ._cart import Cart, gone\nfrom ._cart import hidden",
        "src/shop/_cart.py": "class Cart:\n  def add(self): ...\ndef gone(): ...\ndef hidden(): ...",
        "src/shop/a.py": "def moved(): ...",
        "src/shop/old.py": "x = 1",
    }
    new = {
        "src/shop/__init__.py": "from ._cart import Cart",
        "src/shop/_cart.py": "class Cart: ...\ndef hidden(): ...",
        "src/shop/a.py": "",
        "src/shop/b.py": "def moved(): ...",
        "src/shop/old.py": None,
    }
    assert findings("api", old, new) == [
        "src/shop/__init__.py:2 shop.hidden The function was removed.",
        "src/shop/_cart.py:2 shop.Cart.add The method was removed.",
        "src/shop/_cart.py:3 shop.gone The function was removed.",
        "src/shop/a.py:1 shop.a.moved The function is now `shop.b.moved`.",
        "src/shop/old.py:1 shop.old The module was removed.",
    ]


OLD_SHOP = {
    "shop/__init__.py": "from .cart import Cart",
    "shop/cart.py": """
        def add_tax(): ...
        def total(): ...
        def ship(to, fast=False): ...
        class Cart:
            def __init__(self, owner=None): ...
            def empty(self): ...
    """,
}
NEW_CART = "def ship(to): ...\nclass Cart:\n    def __init__(self, owner): ...\n"


def marked(path, text):
    """The findings that a file's `FOUND name` comments call for."""
    lines = enumerate(text.split("\n"), 1)
    return [f"{path}:{number} {line.split('FOUND ')[1]}" for number, line in lines if "FOUND " in line]


def test_code_that_uses_the_old_api_is_found_through_imports_and_instances(findings):
    code = """
        import shop.cart as c
        from shop import Cart
        from .cart import (
            ship,
            add_tax,  # FOUND shop.cart.add_tax
        )
        c.total()  # FOUND shop.cart.total
        ship("a",
             fast=True)  # FOUND shop.cart.ship
        Cart()  # FOUND shop.Cart.__init__
        def one(cart: Cart):
            cart.empty()  # FOUND shop.Cart.empty
        def two():
            mine = Cart("ann")
            mine.empty()  # FOUND shop.Cart.empty
        def unrelated(c, cart, queue, total):
            c.total(), cart.empty(), queue.empty(), total(), "shop.cart.total", ship("a"), Cart(*cart)
        try:
            from shop.cart import total
        except ImportError:
            total = None
    """
    found = findings("use", OLD_SHOP, {"shop/cart.py": NEW_CART, "shop/app.py": code})
    assert found == marked("shop/app.py", code)


def test_a_module_that_still_calls_its_own_removed_code_is_found(findings):
    code = (
        NEW_CART
        + "    def pay(self):\n        self.empty()  # FOUND shop.Cart.empty\n"
        + "total()  # FOUND shop.cart.total"
    )
    assert findings("use", OLD_SHOP, {"shop/cart.py": code}) == marked("shop/cart.py", code)


def test_docs_that_mention_the_old_api_are_found_but_history_and_plain_words_are_not(findings):
    page = """
        The total of an empty cart is 0. See `other.add_tax` and `add_tax_rate`.

        Call `add_tax` first. <!-- removed -->

        Call `add_tax` first. FOUND shop.cart.add_tax
        Then :meth:`Cart.empty`. FOUND shop.Cart.empty

            from shop.cart import ship, total  # FOUND shop.cart.total
    """
    unmarked = "\n".join(line.partition("FOUND")[0] for line in page.split("\n"))
    new = {"shop/cart.py": NEW_CART, "docs/a.rst": unmarked, "CHANGELOG.md": unmarked}
    assert findings("use", OLD_SHOP, new) == marked("docs/a.rst", page)


def test_risks_are_found_and_their_safe_twins_are_not(findings):
    code = """
        import os, shlex, subprocess, httpx, yaml, requests as r
        from urllib.request import urlopen
        def f(url, client, options, name):
            try: g()
            except ValueError: pass
            except (OSError, Exception): pass  # FOUND swallowed-exception
            try: g()
            except Exception: log.exception("failed")
            except: pass  # noqa: E722
            r.get(url)  # FOUND no-timeout
            urlopen(url)  # FOUND no-timeout
            httpx.get(url, timeout=None)  # FOUND no-timeout
            with r.Session() as session:
                session.post(url)  # FOUND no-timeout
            r.get(url, timeout=3), r.get(url, **options), httpx.get(url), client.get(url)
            urlopen(url, None, 3)
            httpx.Client(verify=False)  # FOUND unverified-tls
            subprocess.run(f"ls {name}", shell=True)  # FOUND shell-injection
            subprocess.run("ls", shell=True), subprocess.run(name), os.system(f"ls {shlex.quote(name)}")
            eval(name)  # FOUND code-injection
            client.eval(name), yaml.load(name, Loader=yaml.SafeLoader)
            yaml.load(name, Loader=yaml.Loader)  # FOUND unsafe-yaml
            breakpoint()  # FOUND debugger
    """
    assert findings("risk", {"a.py": ""}, {"a.py": code, "tests/a.py": code}) == marked("a.py", code)


def test_each_risk_is_found_in_a_file_of_its_own(findings):
    sources = [
        "try: f()\nexcept: pass",
        "try: f()\nexcept BaseException: ...",
        "import urllib.request\nurllib.request.urlopen(x)",
        "import httpx\nhttpx.get(x, verify=False)",
        "from os import system\nsystem(x)",
        "import os\nos.popen(x)",
        "import subprocess\nsubprocess.getoutput(x)",
        "import yaml\nyaml.unsafe_load(x)",
        "import pdb\npdb.set_trace()",
        "\nexec(x)",
    ]
    files = {f"m{number}.py": source for number, source in enumerate(sources)}
    found = findings("risk", {"a.py": ""}, files)
    assert [each.split()[0] for each in found] == [f"{path}:2" for path in files]


def test_a_risk_that_moved_or_was_edited_is_not_new(findings):
    old = {"a.py": "import requests\ndef f(): requests.get(a)\ndef g(): requests.put(b)"}
    new = {
        "a.py": "import requests\ndef f():\n  requests.post(new)\n  requests.get(a)",
        "b.py": "import requests\ndef h(): requests.put(b)",
    }
    assert findings("risk", old, new) == ["a.py:3 no-timeout"]
    assert findings("risk", old, {"a.py": old["a.py"].replace("(a)", "(c)")}) == []


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("first", "coding: latin-1").encode("latin-1"),
        lambda text: text.encode("latin-1"),
    ],
    ids=["BOM", "CRLF", "declared Latin-1", "undeclared Latin-1"],
)
def test_how_a_file_is_saved_changes_no_finding(tmp_path, encode):
    commit(tmp_path, {"a.py": encode("# first\n# é\f\ndef café(): ...\n")})
    write(tmp_path, {"a.py": encode("# first\n# é\f\n\nbreakpoint()\ncafé()\n")})
    found = [(each["subject"], each["line"]) for each in analyse(tmp_path, "HEAD")["findings"]]
    assert found == [("a.café", 5), ("debugger", 4), ("a.café", 3)]


def test_a_file_that_cannot_be_parsed_is_named_and_costs_no_other_finding(tmp_path):
    commit(tmp_path, {"p/__init__.py": "x = 1", "p/a.py": "def f(): ...", "p/b.py": "print 'two'"})
    deep = "x = 1" + " + 1" * 900
    write(tmp_path, {"p/__init__.py": "\nx = (", "p/a.py": "", "p/b.py": "eval(x)", "p/deep.py": deep})
    report = analyse(tmp_path, "HEAD")
    assert [each["subject"] for each in report["findings"]] == ["p.a.f"]
    assert [(each["file"], each["problem"].partition(":")[0]) for each in report["skipped"]] == [
        ("p/__init__.py", "line 2"),
        ("p/b.py", "in the old version, line 1"),
    ]


def test_ignored_files_and_environments_are_not_reviewed(findings):
    risky = dict.fromkeys(["build/a.py", "env/lib/a.py", "node_modules/a.py", "new.py"], "breakpoint()")
    assert findings("risk", {".gitignore": "build"}, {"env/pyvenv.cfg": "", **risky}) == ["new.py:1 debugger"]


def test_the_repository_is_neither_run_nor_changed(tmp_path):
    marker = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    commit(tmp_path, {"json/__init__.py": marker + "def f(): ...", "setup.py": marker})
    write(tmp_path, {"json/__init__.py": marker, "setup.py": marker})

    def snapshot():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before = snapshot()
    assert [each["subject"] for each in analyse(tmp_path, "HEAD")["findings"]] == ["json.f"]
    assert snapshot() == before


def test_the_default_base_is_the_latest_tag_before_head_else_an_earlier_commit_else_nothing(tmp_path):
    git(tmp_path, "init")
    assert analyse(tmp_path)["since"] is None
    first = commit(tmp_path, {"a.py": "breakpoint()"})
    assert [each["subject"] for each in analyse(tmp_path)["findings"]] == ["debugger"]
    commit(tmp_path, {"a.py": "a = 1"})
    git(tmp_path, "tag", "v1")
    assert analyse(tmp_path)["commit"] == first
    commit(tmp_path, {"a.py": "a = 2"})
    git(tmp_path, "tag", "-am", "Release", "v2")
    assert analyse(tmp_path)["since"] == "v1"


@pytest.mark.parametrize(("depth", "has_base"), [(1, False), (2, True)])
def test_a_shallow_clone_is_reviewed_as_far_back_as_it_goes(tmp_path, depth, has_base):
    first, second, _ = (commit(tmp_path / "origin", {"a.py": f"a = {n}"}) for n in range(3))
    git(tmp_path, "clone", f"--depth={depth}", (tmp_path / "origin").as_uri(), "clone")
    assert analyse(tmp_path / "clone")["commit"] == (second if has_base else None)
    with pytest.raises(InvalidInputError, match="git fetch --unshallow"):
        analyse(tmp_path / "clone", first)


@given(st.text("`<>[]()*_&#!|\\ a.:/\n\x1b\u202e", min_size=1))
def test_the_repositorys_text_stays_text_in_the_report(text):
    finding = {
        "kind": "api",
        "subject": text,
        "message": f"From `{text}` to {text}.",
        "file": text,
        "line": 1,
        "at": text,
    }
    skipped = [{"file": text, "problem": text}]
    report = {
        "repo": f"/a{text}a",
        "since": text,
        "changed_files": 1,
        "findings": [finding],
        "skipped": skipped,
    }
    markdown = review.to_markdown(report)
    blocks = MarkdownIt().parse(markdown)
    assert {part.type for block in blocks for part in block.children or []} == {"text", "code_inline"}
    assert sum(block.type == "list_item_open" for block in blocks) == 2
    assert markdown.replace("\n", "").isprintable()
