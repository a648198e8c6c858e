"""A syntax tree as text that is the same under every version of Python.

`ast.unparse` and `ast.dump` are not, and an upgrade must not make paid work stale.
"""

import ast
from itertools import groupby

_MEANINGLESS = {"ctx", "kind", "type_comment"}


def spelled(root: ast.AST) -> str:
    """Empty fields are left out, since a later grammar adds fields that older code leaves empty."""
    words = []
    pending: list[object] = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.JoinedStr):
            node = _normal_f_string(node)
        if isinstance(node, ast.Constant):
            words.append(hex(node.value) if type(node.value) is int else ascii(node.value))
        elif isinstance(node, ast.AST):
            fields = {
                name: value
                for name, value in sorted(ast.iter_fields(node))
                if name not in _MEANINGLESS and value not in (None, [])
            }
            words.append(f"{type(node).__name__}({','.join(fields)})")
            pending += reversed(fields.values())
        elif isinstance(node, list):
            words.append(f"[{len(node)}]")
            pending += reversed(node)
        else:
            words.append(ascii(node))
    return " ".join(words)


def _normal_f_string(node: ast.JoinedStr) -> ast.expr:
    """Parsers differ in how they split the literal text, and in whether they keep empty pieces."""
    values: list[ast.expr] = []
    for literal, group in groupby(node.values, key=lambda value: isinstance(value, ast.Constant)):
        if not literal:
            values += group
        elif text := "".join(str(piece.value) for piece in group if isinstance(piece, ast.Constant)):
            values.append(ast.Constant(text))
    if all(isinstance(value, ast.Constant) for value in values):
        return values[0] if values else ast.Constant("")
    return ast.JoinedStr(values)
