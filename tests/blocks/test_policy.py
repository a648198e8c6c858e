import json
import pickle
import re
import runpy
import sys
import warnings
from pathlib import Path

import pytest

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.errors import InvalidInputError, InvalidPolicyError
from prefect_agentcore.permissions import ReadDeny, Rules, ToolSpec
from tests.permissions.scripted import bash

SETTINGS = {
    "policy.json": json.dumps(
        {
            "theme": "dark",
            "permissions": {
                "allow": ["Bash(ls *)"],
                "ask": ["Edit"],
                "deny": ["Read(./a)"],
                "defaultMode": "x",
            },
            "autoMode": {"soft_deny": ["$defaults", "No email."]},
            "agentcore": {"read_deny": [".env"]},
        }
    ),
    "policy.toml": """
permissions = { allow = ["Bash(ls *)"], ask = ["Edit"], deny = ["Read(./a)"] }
autoMode.soft_deny = ["$defaults", "No email."]
agentcore.read_deny = [".env"]
""",
    "policy.yaml": """
permissions: {allow: [Bash(ls *)], ask: [Edit], deny: [Read(./a)]}
autoMode:
  soft_deny: [$defaults, No email.]
  hard_deny:
agentcore: {read_deny: [.env]}
""",
}


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_policy_loads_from_a_settings_file(tmp_path, name, encoding):
    (tmp_path / name).write_text(SETTINGS[name], encoding)
    assert PermissionPolicy.from_file(tmp_path / name, retries=1) == PermissionPolicy(
        allow=["Bash(ls *)"],
        ask=["Edit"],
        deny=["Read(./a)"],
        read_deny=[".env"],
        classifier_rules=Rules(soft_deny=["$defaults", "No email."]),
        retries=1,
    )


def test_a_checkout_cannot_configure_its_own_gate(tmp_path, monkeypatch):
    for name in ("settings.json", "policy.json", ".claude/settings.json", ".agentcore/settings.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(SETTINGS["policy.json"])
    monkeypatch.chdir(tmp_path)
    assert PermissionPolicy().check(bash("ls")).decision == "ask"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.json", "{", "cannot be parsed"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"deny": ["Bash"]}', "none of the sections"),
        ("a.json", '{"permissions": {"denny": []}}', "permissions.denny"),
        ("a.json", '{"permissions": {"deny": "Bash"}}', "deny: Input should be a valid list"),
        ("a.json", '{"permissions": {"deny": ["Bash"], "deny": []}}', "appears twice"),
        ("a.yaml", "permissions:\n  deny: [Bash]\n  deny: []", "appears twice"),
        ("a.yaml", "permissions: [a]", "must be a mapping"),
        ("a.yaml", "autoMode: {softdeny: [a]}", "softdeny"),
        ("a.yaml", "permissions: {deny: [a]}\nagentcore: {deny: []}", "also set"),
        ("a.toml", 'permissions.deny = ["Bash(rm"]', "'Bash(rm'"),
        ("a.ini", "", "must end in"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_settings_file_is_refused_by_name(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidInputError, match=f"(?s){name}: .*{re.escape(words)}"):
        PermissionPolicy.from_file(tmp_path / name)


@pytest.mark.parametrize("field", ["allow", "ask", "deny"])
@pytest.mark.parametrize(
    "rule",
    [
        "",
        "Bash(",
        "Bash()",
        "(ls)",
        "git push",
        "Bash(a) b",
        "Bash(a\nb)",
        "Bsah(ls)",
        "Read(*/../a)",
        "WebFetch(a)",
    ],
)
def test_a_malformed_rule_is_refused_by_name_when_the_policy_is_made(field, rule):
    with pytest.raises(InvalidPolicyError, match=re.escape(repr(rule))):
        PermissionPolicy(**{field: ["Read", rule]})


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"denny": []}, "denny"), ({"read_deny": ["Read(.env)"]}, "belongs in"), ({"retries": -1}, "retries")],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, words):
    with pytest.raises(InvalidPolicyError, match=words):
        PermissionPolicy(**settings)


@pytest.mark.parametrize("rule", ["Bash", "Bash(*)", "Bash(:*)", "*", "Bash(python *)", "shell"])
def test_a_blanket_allow_rule_is_warned_about(rule):
    with pytest.warns(UserWarning, match="prose rules will not apply"):
        PermissionPolicy(allow=[rule])


def test_narrow_rules_are_not_warned_about():
    with warnings.catch_warnings(action="error"):
        PermissionPolicy(allow=["Bash(python -m pytest *)", "Read"], deny=["Bash"])


def test_an_edited_or_pickled_policy_judges_by_its_current_rules():
    policy = PermissionPolicy(allow=["Bash(ls)"])
    assert policy.check(bash("ls")).decision == "allow"
    policy.deny.append("Bash(ls)")
    assert policy.check(bash("ls")).decision == "deny"
    assert pickle.loads(pickle.dumps(policy)).check(bash("ls")).decision == "deny"


def test_every_field_is_described_for_the_form():
    assert all(field.description for field in PermissionPolicy.model_fields.values())


def test_a_saved_policy_loads_as_it_was(prefect_server):
    policy = PermissionPolicy(
        read_deny=[".env", ReadDeny("Key", case_sensitive=True)],
        allow=["terminal(ls *)"],
        tools={"terminal": ToolSpec(kind="shell", arguments=["line"])},
        classifier_rules=Rules(hard_deny=["$defaults", "Never {{ this }}."]),
    )
    policy.save("round-trip", overwrite=True)
    loaded = PermissionPolicy.load("round-trip")
    for copy in (loaded, PermissionPolicy.model_validate_json(loaded.model_dump_json())):
        assert all(getattr(copy, name) == getattr(policy, name) for name in PermissionPolicy.model_fields)
    assert loaded.check({"tool": "terminal", "arguments": {"line": "ls"}}).decision == "allow"


@pytest.mark.filterwarnings("ignore:Cyclopts application")
def test_the_example_script_saves_a_working_policy(prefect_server, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["save_permission_policy.py", "--name", "example"])
    runpy.run_path(str(Path(__file__).parents[2] / "blocks/save_permission_policy.py"), run_name="__main__")
    policy = PermissionPolicy.load("example")
    commands = ["git status", "git push", "cat .env"]
    assert [policy.check(bash(command)).decision for command in commands] == ["allow", "ask", "deny"]


@pytest.mark.parametrize(
    ("field", "entry", "advice"),
    [
        ("read_deny", ".env ", "remove the space"),
        ("read_deny", "\u200b.env", "invisible"),
        ("read_deny", ".env, .ssh", "its own entry"),
        ("read_deny", "*.{pem,key}", "braces"),
        ("read_deny", "$HOME/.ssh", "home folder"),
        ("deny", "Read(*.{pem,key})", "braces"),
        ("deny", "Bash(rm *), Bash(sudo *)", "several rules"),
        ("deny", "Bash(sudo\xa0*)", "invisible"),
        ("deny", "WebFetch(domain:bücher.example)", "xn--"),
    ],
)
def test_an_entry_that_would_silently_protect_nothing_is_refused(field, entry, advice):
    with pytest.raises(InvalidPolicyError, match=f"{re.escape(repr(entry))}.*{advice}"):
        PermissionPolicy(**{field: [entry]})


def test_brackets_and_commas_that_belong_to_a_name_or_a_command_are_accepted():
    rows = ["My Keys", "{a}", ReadDeny("Doe, Jo")]
    policy = PermissionPolicy(read_deny=rows, deny=['Bash(python -c "f(), g()")'])
    for name in ("My Keys/a", "{a}", "Doe, Jo"):
        assert policy.check(bash(f"cat '{name}'")).source == "read_deny"


@pytest.mark.parametrize(
    ("stray", "advice"),
    [
        ("deny: [Bash]", "Move it into permissions"),
        ("read_deny: [.env]", "Move it into agentcore"),
        ("permisions: {deny: [Bash]}", "Did you mean permissions"),
        ("auto_mode: {hard_deny: [Never.]}", "Did you mean autoMode"),
    ],
)
def test_rules_outside_a_section_are_refused_and_other_programs_keys_are_not(tmp_path, stray, advice):
    path, sound = tmp_path / "policy.yaml", "model: a\nagent: b\nautoUpdates: true\nagentcore: {retries: 1}\n"
    path.write_text(sound)
    assert PermissionPolicy.from_file(path).retries == 1
    path.write_text(sound + stray)
    with pytest.raises(InvalidPolicyError, match=advice):
        PermissionPolicy.from_file(path)


@pytest.mark.parametrize("pattern", ["bash -c *", "python -c:*", "python3.12 *", "uvx *", "* --version"])
def test_an_allow_rule_that_only_looks_narrow_is_warned_about(pattern):
    with pytest.warns(UserWarning, match="almost any command"):
        PermissionPolicy(allow=[f"Bash({pattern})"])
