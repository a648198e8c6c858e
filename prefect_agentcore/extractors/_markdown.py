"""The headings of Markdown files."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from prefect_agentcore._common import decode_text
from prefect_agentcore.extractors._per_file import FileType, NoFactsError, Reading, read_source, short_line
from prefect_agentcore.results import Extractor, Fact

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)\n(?!\n).*?^\1$", re.DOTALL | re.MULTILINE)
_HTML_HEADING = re.compile(r"<h[1-6][\s>]", re.IGNORECASE)
_UNSPACED_HEADING = re.compile(r"^(#{2,6}[^\W\d]|#[A-Z][a-z])", re.MULTILINE)
_MAX_HEADING_CHARS = 400


def markdown_sections(*globs: str) -> Extractor:
    """Extract one `section` fact for each heading of Markdown files.

    Each fact's `ref` is the anchor that GitHub gives the heading. A heading that a file repeats is
    numbered from its second use, as in "Example (2)".

    Args:
        *globs: The files to read, relative to the work folder. By default, `**/*.md`.
    """
    return FileType("markdown_sections", "**/*.md", (".md", ".markdown", ".mdx"), _read).extractor_for(globs)


def _read(reading: Reading, path: str) -> Iterator[Fact]:
    titles: Counter[str] = Counter()
    anchors: Counter[str] = Counter()
    for level, title in _headings(decode_text(read_source(reading.workdir, path), path)):
        anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
        # A repeated heading is numbered from 2 in its name, and from 1 in its anchor.
        name, ref = title, f"#{anchor}"
        if titles[title]:
            name += f" ({titles[title] + 1})"
        if anchors[anchor]:
            ref += f"-{anchors[anchor]}"
        yield Fact(kind="section", name=name, path=path, ref=ref, attrs={"level": level})
        titles[title] += 1
        anchors[anchor] += 1


def _headings(text: str) -> Iterator[tuple[str, str]]:
    # Inline markup is most of the cost of parsing, and only that of headings is needed.
    blocks, inline = MarkdownIt().enable("table").disable("inline"), MarkdownIt()
    definitions: dict[str, object] = {}
    tokens = blocks.parse(_FRONT_MATTER.sub("", text), definitions)
    if not any(token.type == "heading_open" for token in tokens):
        _check_for_other_headings(tokens)
    for opening, content in pairwise(tokens):
        if opening.type == "heading_open":
            [line] = inline.parseInline(short_line(content.content, _MAX_HEADING_CHARS), definitions)
            parts = [part.content for part in line.children or [] if part.type in ("text", "code_inline")]
            if title := "".join(parts).strip():
                yield opening.tag.removeprefix("h"), title


def _check_for_other_headings(tokens: list[Token]) -> None:
    for token in tokens:
        if token.type == "html_block" and _HTML_HEADING.search(token.content):
            raise NoFactsError("headings in HTML are not read.")
        if token.type == "inline" and _UNSPACED_HEADING.search(token.content):
            raise NoFactsError("a heading needs a space after its #.")
