"""An MkDocs hook. Its Markdown takes no `setup=NAME` on a code block, which only the tests need."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"^```python setup=\S+$", "```python", markdown, flags=re.MULTILINE)
