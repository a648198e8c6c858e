"""Parsing functions only when they are used gives what parsing the whole module gives."""

import ast
import random
import sysconfig
from pathlib import Path

import pytest

from prefect_agentcore._sources._scopes import Scope, scope_of

TRICKY = [
    'PROMPT = """\ndef example():\n    pass\n"""\ndef real():\n    return PROMPT\n',
    "def first():\n    return [\n1,\n2]\ndef second():\n    pass\n",
    "def first():\n    return 1 + \\\n2\nVALUE = 3\n",
    "@decorate(\n    1,\n)\n# A comment's quote\ndef first(\n    a,\n):\n# At the margin.\n    pass\n",
    "@decorate(\n1)\ndef first():\n    pass\n",
    "def first(): return '''\nNAME = 1'''\nasync def second():\n    pass",
]
LIBRARY = random.Random(0).sample(sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")), 25)


def definitions(scope):
    return {
        name: sorted(ast.dump(each.node, include_attributes=True) for each in statements)
        for name, statements in scope.bindings.items()
    }


@pytest.mark.parametrize("source", [*TRICKY, *LIBRARY], ids=lambda source: getattr(source, "name", None))
def test_the_definitions_are_the_same(source):
    text = source.read_text("utf-8") if isinstance(source, Path) else source
    assert definitions(scope_of(text)) == definitions(Scope(ast.parse(text).body))
