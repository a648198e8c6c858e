import pytest

from prefect_agentcore.extractors import markdown_sections

PAGE = """\
---
title: Not a heading
---
# The *shop* `API` ##

```sh
# a comment
```

    # indented code

<!--
# hidden
-->

Install & [run][home]
---------------------

### Example
### Example
#

[home]: index.md
"""


@pytest.mark.parametrize("data", [PAGE.encode(), PAGE.replace("\n", "\r\n").encode("utf-8-sig")])
def test_headings_become_sections_with_their_anchors(extract, data):
    facts = extract(markdown_sections(), {"docs/a.md": data})
    assert {(fact.kind, fact.path) for fact in facts} == {("section", "docs/a.md")}
    assert [(fact.name, fact.ref, fact.attrs["level"]) for fact in facts] == [
        ("The shop API", "#the-shop-api", "1"),
        ("Install & run", "#install--run", "2"),
        ("Example", "#example", "3"),
        ("Example (2)", "#example-1", "3"),
    ]


def test_a_file_that_is_not_text_costs_only_its_own_facts(extract, warned):
    assert [fact.name for fact in extract(markdown_sections(), {"a.md": b"# \xe9", "b.md": "# B"})] == ["B"]
    assert warned == ["markdown_sections: a.md, line 1: this is not UTF-8. Save the file as UTF-8."]
