import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import pytest

from prefect_agentcore.extractors import python_symbols
from prefect_agentcore.results import Fact


@pytest.fixture
def symbols(extract):
    return lambda source, path="m.py": {fact.name: fact for fact in extract(python_symbols(), {path: source})}


def test_a_class_lists_its_fields_then_its_methods(symbols):
    source = """
        @dataclass(frozen=True)
        class Order(Base, metaclass=Meta):
            def __init__(self, id): self.lines: list[Line] = []; self._cache = self.id = id
            id: int
            note: str | None = None
            _hidden = 1
            class Config: ...
            @property
            def total(self) -> int: ...
            @total.setter
            def total(self, value): ...
            async def pay(self, *, card="visa"): ...
            def __repr__(self): ...
    """
    assert symbols(source)["Order"] == Fact(
        kind="type",
        name="Order",
        path="m.py",
        specifier="m",
        members=(
            "id: int",
            "note: str | None = None",
            "class Config",
            "lines: list[Line]",
            "__init__(self, id)",
            "@property total(self) -> int",
            "async pay(self, *, card='visa')",
        ),
        attrs={"bases": "Base, metaclass=Meta", "decorators": "dataclass(frozen=True)"},
    )


@pytest.mark.parametrize(
    ("source", "kind", "signature"),
    [
        ("def X(a, /, b: int = 1, *c, d, **e) -> str: ...", "symbol", "(a, /, b: int=1, *c, d, **e) -> str"),
        ("async def X(): ...", "symbol", "async ()"),
        ("@overload\ndef X(a): ...\n@t.overload\ndef X(b): ...\ndef X(*c): ...", "symbol", "(a); (b)"),
        ("X: Final[int] = 3", "symbol", ": Final[int] = 3"),
        ("X = 1\nX = 2", "symbol", "= 2"),
        ("X, *_ = pair", "symbol", None),
        (f"X = '{'a' * 500}'", "symbol", f"= '{'a' * 78}…"),
        ("X: TypeAlias = int | None", "type", "= int | None"),
        ("X = NewType('X', int)", "type", "= NewType('X', int)"),
        ("Xs = list[int]", "type", "= list[int]"),
        ("try:\n  X = 1\nexcept ImportError:\n  X = None", "symbol", "= 1"),
        ("if new:\n  def X(a): ...\nelse:\n  def X(): ...", "symbol", "(a)"),
        ("API_KEY = 'hunter2'", "symbol", "= ..."),
        ("def X(password='hunter2', max_tokens=5): ...", "symbol", "(password=..., max_tokens=5)"),
        pytest.param(
            "type X[T] = list[T]",
            "type",
            "[T] = list[T]",
            marks=pytest.mark.skipif(sys.version_info < (3, 12), reason="newer syntax"),
        ),
    ],
)
def test_a_definition_gives_one_fact(symbols, source, kind, signature):
    assert [(fact.kind, fact.signature) for fact in symbols(source).values()] == [(kind, signature)]


def test_names_that_an_importer_cannot_or_should_not_use_are_left_out(symbols):
    source = """
        import os
        from typing import TYPE_CHECKING
        _private = temporary = 1
        del temporary
        os.environ[key] = os.flag = "1"
        def outer():
            def inner(): ...
        if TYPE_CHECKING:
            Hint = int
        if __name__ == "__main__":
            args = 1
    """
    assert list(symbols(source)) == ["outer"]


def test_dunder_all_decides_what_is_public(symbols):
    source = """
        from .models import Order as Purchase
        __all__ = ["Purchase"] + ["_odd"]
        __all__ += ("lazy",)
        __all__.append("shown")
        _odd = shown = hidden = 1
    """
    found = symbols(source, "shop/api.py")
    assert list(found) == ["Purchase", "_odd", "lazy", "shown"]
    assert (found["Purchase"].kind, found["Purchase"].ref) == ("type", "shop.models.Order")


def test_a_computed_dunder_all_hides_nothing(symbols):
    assert list(symbols("__all__ = ['_a', *other.__all__]\n_a = b = 1")) == ["_a", "b"]


def test_a_package_offers_what_it_imports_from_itself(symbols):
    source = "import os\nfrom typing import Any\nfrom .a import A\nfrom shop.b import b\nfrom c import c as c"
    found = symbols(source, "shop/__init__.py")
    assert {name: fact.ref for name, fact in found.items()} == {"A": "shop.a.A", "b": "shop.b.b", "c": "c.c"}


@pytest.mark.parametrize(
    ("path", "others", "specifier"),
    [
        ("app/models.py", [], "app.models"),
        ("src/models.py", [], "models"),
        ("src/shop/__init__.py", [], "shop"),
        ("src/acme/shop/api.py", ["src/acme/shop/__init__.py"], "acme.shop.api"),
        ("src/api.py", ["src/__init__.py"], "src.api"),
        ("shop/src/api.py", ["shop/__init__.py"], "shop.src.api"),
        ("libs/one/src/shop/api.py", [], "shop.api"),
        ("libs/one/shop/api.py", ["libs/one/pyproject.toml"], "shop.api"),
        ("backend/shop/db/api.py", ["backend/shop/__init__.py"], "shop.db.api"),
        ("my-service/api.py", [], "api"),
        ("my-script.py", [], None),
        ("acme/cloud/shop/api.py", ["pyproject.toml", "acme/cloud/shop/__init__.py"], "acme.cloud.shop.api"),
        ("acme/shop/api.py", ["setup.cfg", "acme/shop/__init__.py"], "acme.shop.api"),
        ("acme/shop/api.py", ["shop-1.dist-info/RECORD", "acme/shop/__init__.py"], "acme.shop.api"),
        ("backend/shop/api.py", ["pyproject.toml", "backend/shop/__init__.py"], "shop.api"),
        ("site/shop/api.py", ["pyproject.toml", "site/manage.py", "site/shop/__init__.py"], "shop.api"),
        ("shop-stubs/api.py", ["shop-stubs/__init__.pyi"], "shop.api"),
        ("lambda/api.py", [], "api"),
    ],
)
def test_the_specifier_is_the_import_path(extract, path, others, specifier):
    [fact] = extract(python_symbols(), {path: "X = 1", **dict.fromkeys(others, "")})
    assert fact.specifier == specifier


CLEAN = 'def café(greeting="""é\nà"""): ...\nclass Über:\n    size: int\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"# -*- coding: latin-1 -*-\n{CLEAN}".encode("latin-1"),
        f"\n\n# Moved down.\n{CLEAN}".encode(),
    ],
)
def test_how_a_file_is_saved_does_not_change_its_facts(symbols, data):
    assert symbols(data) == symbols(CLEAN)
    assert list(symbols(data)) == ["café", "Über"]


@pytest.mark.parametrize(
    "data",
    [
        b"def (",
        b"x = '\xe9'",
        b"\0",
        b"# coding: nope",
        b"x = " + b"-" * 50_000 + b"1",
        b"x = 1" + b"+1" * 900,
    ],
    ids=["syntax", "undeclared encoding", "binary", "unknown encoding", "deep", "long chain"],
)
def test_a_bad_file_costs_only_its_own_facts(extract, warned, data):
    assert [fact.name for fact in extract(python_symbols(), {"bad.py": data, "good.py": "X = 1"})] == ["X"]
    assert len(warned) == 1
    assert "bad.py" in warned[0]


def test_the_code_is_not_run_and_its_own_warnings_are_not_shown(symbols):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(symbols("raise SystemExit\nPATTERN = '\\d'")) == ["PATTERN"]


@pytest.mark.slow
def test_every_file_of_prefect_is_read(extract, warned):
    facts = extract(python_symbols(), {}, workdir=Path(find_spec("prefect").origin).parent)
    assert warned == []
    assert {("prefect", "flow"), ("prefect.flows", "Flow")} <= {(fact.specifier, fact.name) for fact in facts}
