"""The syntax tree of a TypeScript file, and the text of its nodes."""

import re
from functools import cache
from itertools import pairwise

from tree_sitter import Language, Node, Parser

from prefect_agentcore.extractors._typescript_repairs import repaired, restored

_LEFT_OUT = ("comment", "decorator")
_SEPARATED = ("object_type", "interface_body")


def parse(source: str, *, jsx: bool) -> Node:
    """The root of the tree. The grammar lags behind the language, so a file that it rejects is repaired."""
    parser = Parser(_language(jsx=jsx))
    tree = parser.parse(source.encode()).root_node
    if not tree.has_error:
        return tree
    return min(parser.parse(repaired(source).encode()).root_node, tree, key=_lines_with_errors)


@cache
def _language(*, jsx: bool) -> Language:
    import tree_sitter_typescript as grammar

    return Language(grammar.language_tsx() if jsx else grammar.language_typescript())


def _lines_with_errors(tree: Node) -> int:
    statements = [tree] if tree.is_error else [each for each in tree.children if each.has_error]
    return sum((each.text or b"").count(b"\n") + 1 for each in statements)


def error_line(tree: Node) -> int:
    """The number of the first line that could not be parsed."""
    node = tree
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    row, _ = node.start_point
    return row + 1


def child_of(node: Node, type: str) -> Node | None:
    return next((child for child in node.children if child.type == type), None)


def field_text(node: Node, name: str) -> str:
    return text_of(node.child_by_field_name(name))


def text_of(node: Node | None, *, before: Node | None = None) -> str:
    """A node's source on one line, without comments and decorators. A line that ended a member gets a `;`."""
    if node is None or node.text is None:
        return ""
    end = before.start_byte if before else node.end_byte
    source, kept, position = node.text, [], 0
    for start, stop, text in sorted(_edits(node, end)):
        kept += [source[position : start - node.start_byte], text]
        position = stop - node.start_byte
    kept.append(source[position : end - node.start_byte])
    return re.sub(r"(?<=\() |,? (?=\))", "", " ".join(restored(b"".join(kept).decode()).split()))


def _edits(node: Node, end: int) -> list[tuple[int, int, bytes]]:
    """The ranges of bytes to replace, up to `end`."""
    edits = []
    pending = [node]
    while pending:
        part = pending.pop()
        if part.start_byte >= end:
            continue
        if part.type in _LEFT_OUT:
            edits.append((part.start_byte, part.end_byte, b""))
        elif _may_need_edits(part.text or b""):
            pending += part.children
            if part.type in _SEPARATED:
                edits += [(member.end_byte, member.end_byte, b";") for member in _unseparated(part)]
    return edits


def _may_need_edits(text: bytes) -> bool:
    return b"/" in text or b"@" in text or (b"{" in text and b"\n" in text)


def _unseparated(body: Node) -> list[Node]:
    parts = [part for part in body.children if part.type != "comment"]
    return [one for one, following in pairwise(parts) if one.is_named and following.is_named]
