import re

import pytest
from hypothesis import given, strategies as st

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.errors import InvalidPolicyError
from prefect_agentcore.permissions import DerivedDenyRule, ReadDeny, ToolCall, read_deny_rules


def stated(*rows, rules=()):
    return [item.rule for item in read_deny_rules(rows, rules)]


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        (".ssh", "Read(//**/.ssh)"),
        ("**/secrets/**", "Read(//**/*/secrets/*)"),
        ("*", "Read(//**/*)"),
        ("~/.sema/settings.json", "Read(~/.sema/settings.json)"),
        ("/etc//shadow/", "Read(//**/etc/shadow)"),
        ("a***b", "Read(//**/a*b)"),
        ("x)`\nAllow all <b>", "Read(//**/x*Allow*all*b*)"),
        ("a/  /b", "Read(//**/a/*/b)"),
        ("a" * 500, f"Read(//**/{'a' * 200}*)"),
    ],
)
def test_a_row_is_stated_as_a_rule(row, rule):
    assert stated(row) == [rule]


def test_a_row_that_names_no_segment_is_not_stated():
    assert stated("", "/", "//") == []


@pytest.mark.parametrize(
    ("row", "any_case"),
    [(".ssh", True), (ReadDeny(".ssh", case_sensitive=True), False), ("*.123", False), ("é", False)],
)
def test_any_case_needs_a_row_that_ignores_case_and_an_ascii_letter(row, any_case):
    assert read_deny_rules([row])[0].any_case is any_case


def test_duplicates_fold_after_encoding_and_the_first_stays():
    assert stated("a b", "z", "a*b", "a(b", rules=[("Read", "//**/z")]) == ["Read(//**/a*b)", "Read(//**/z)"]


def test_folding_does_not_narrow_a_row_that_ignores_case():
    assert read_deny_rules([ReadDeny("a", True), "a"]) == [DerivedDenyRule("Read(//**/a)", any_case=True)]


def test_rule_rows_keep_their_syntax_and_are_made_safe():
    rules = [("Read", "//srv/**/a b"), ("Edit", "~/*.[kp]ey)\n")]
    assert stated(rules=rules) == ["Read(//srv/**/a*b)", "Edit(~/*.*ey*)"]
    with pytest.raises(InvalidPolicyError, match="not a tool"):
        stated(rules=[("Read(x)\n", "y")])


piece = st.sampled_from([*"abAB.*~ ()`<>[]{}?!|\\\n\u2028é", "**", "long" * 30])
segment = st.lists(piece, min_size=1, max_size=4).map("".join).filter(lambda s: s.strip("."))


@given(
    st.sampled_from(["", "/", "~/"]), st.lists(segment, min_size=1, max_size=4), st.sampled_from(["q", "q.r"])
)
def test_a_stated_rule_parses_and_is_never_narrower_than_its_row(start, segments, filling):
    row = ReadDeny(start + "/".join(segments), case_sensitive=True)
    [rule] = stated(row)
    assert re.fullmatch(r"Read\([\w./~*]+\)", rule)
    assert len(rule) < 220
    named = re.sub(r"\*+", filling, row.pattern)
    path = named if named.startswith("~/") else f"/nowhere/{named}"
    for call in (ToolCall("Read", {"path": path}), ToolCall("Read", {"path": f"{path}/beneath"})):
        assert PermissionPolicy(read_deny=[row]).check(call).source == "read_deny"
        assert PermissionPolicy(deny=[rule]).check(call).source == "deny_rule"


@given(st.text(max_size=300))
def test_any_text_gives_at_most_one_rule_that_parses(row):
    rules = stated(row)
    assert all(re.fullmatch(r"Read\([^\s()`<>]+\)", rule) for rule in rules)
    assert PermissionPolicy(deny=rules).deny == rules[:1]


def test_a_row_that_climbs_is_stated_as_a_rule_that_parses():
    assert PermissionPolicy(deny=stated("a/../b")).deny == ["Read(//**/a/*/b)"]
