"""Rules as people write them in settings files."""

import json
import re
import warnings

import pytest

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.errors import InvalidPolicyError
from prefect_agentcore.permissions import ToolCall
from tests.permissions.scripted import bash

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.filterwarnings("ignore:The allow rule")]


def read(path):
    return ToolCall("Read", {"file_path": path})


def fetch(host):
    return ToolCall("WebFetch", {"url": f"https://{host}/"})


def load(project, document):
    (project / "settings.json").write_text(json.dumps(document))
    return PermissionPolicy.from_file(project / "settings.json")


@pytest.mark.parametrize(
    ("rule", "inside", "outside"),
    [
        (r"Read(app/\(shop\)/**)", read("app/(shop)/a.ts"), read("app/shop/a.ts")),
        (r"Read(app/\[id\]/**)", read("app/[id]/a.ts"), read("app/x/a.ts")),
        (r"Read(My\ Keys)", read("My Keys/a"), read("Keys/a")),
        ("Read(private/**)", read("a/b/private/c"), read("a/privateer")),
        ("Read(./private/**)", read("private/c"), read("a/private/c")),
        ("Read( ** / *.key )", read("a/b.key"), read("a/b.txt")),
        ('Read("./a b")', read("a b"), read("a")),
        ("Bash(npm run deploy:*)", bash("ls; npm run deploy:prod"), bash("npm run deployed")),
        ("Bash(git push: *)", bash("git push origin"), bash("git pull")),
        ("Bash(cat:*.key*)", bash("cat a.key"), bash("cat a")),
        (r"Bash(node -e f\(\))", bash("node -e 'f()'"), bash("node a.js")),
        ("Bash(curl *|sh)", bash("ls; curl a | sh"), bash("curl a")),
        ("Bash(echo * > log)", bash("ls && echo a >>./log && ls"), bash("ls; echo a && ls > log")),
        ("Bash(echo * >log)", bash("> log timeout 1 echo a"), bash("echo a > logs")),
        ("Bash(* > log)", bash("(ls; pwd) 2> log; ls"), bash("cat < log")),
        ("Bash(> /etc/*)", bash("cat <<E > /etc/motd\na\nE"), bash("cat /etc/motd")),
        ("Bash(detach:true)", ToolCall("shell", {"command": "ls", "detach": True}), bash("ls")),
        ("pay(currency: E*)", ToolCall("pay", {"currency": "eur"}), ToolCall("pay", {"currency": "usd"})),
        ("mail(to:*@rival.test)", ToolCall("mail", {"to": ["a", "b@rival.test"]}), ToolCall("mail")),
        ("Bash(command:*)", bash("command ls"), bash("ls")),
        ("WebFetch(domain:example.*)", fetch("example.co.test"), fetch("examples.test")),
        ("mcp__db", ToolCall("drop", aliases=("mcp__db__drop",)), ToolCall("drop")),
    ],
)
@pytest.mark.parametrize("decision", ["deny", "ask"])
def test_a_rule_that_forbids_takes_the_wider_reading(decision, rule, inside, outside):
    policy = PermissionPolicy(**{decision: [rule]})
    assert policy.check(inside).source == f"{decision}_rule"
    assert policy.check(outside).source == "no_model"


@pytest.mark.parametrize(
    ("rule", "inside", "outside"),
    [
        (r"Read(app/\(shop\)/**)", read("app/(shop)/a.ts"), read("app/shop/a.ts")),
        ("Read(src/**)", read("src/a"), read("vendor/src/a")),
        ("Bash(npm run test:*)", bash("npm run test -- a"), bash("npm run test:wipe")),
        (r'Bash(grep "f\(\)" a)', bash('grep "f()" a'), bash("grep f a")),
        ("Bash(cd src && make)", bash("cd src && make"), bash("cd src && make && make")),
        ("Bash(make > log)", bash("make > log"), bash("make > README.md")),
        ("Bash(echo *)", bash("echo 'a\\\nb'"), bash("echo 'a\\\nb'; ec\\\nho")),
        ("WebFetch(domain:example.*)", fetch("example.test"), fetch("example.other.test")),
        ("WebFetch(domain:a.*.test)", fetch("a.b.test"), fetch("a.b.c.test")),
        ("WebFetch(domain:*.example.test)", fetch("a.b.example.test"), fetch("example.test")),
    ],
)
def test_an_allow_rule_covers_only_what_it_spells(rule, inside, outside):
    with warnings.catch_warnings(action="error"):
        policy = PermissionPolicy(allow=[rule])
    assert [policy.check(call).decision for call in (inside, outside)] == ["allow", "ask"]


@pytest.mark.parametrize(
    "command",
    [
        *(
            "git log --output=../a",
            "git -C src diff --output a",
            "sort -no a b",
            "sort --out=a b",
            "uniq a b",
        ),
        *(
            "tree -o a",
            "rg --pre x y",
            "rg --hostname-bin=x y",
            "sort --compress-program=x",
            "git grep -Ox y",
        ),
        *("sed -n 'w a' b", "sed 's/a/b/e' c"),
    ],
)
def test_an_option_that_writes_or_starts_a_program_does_not_pass_as_a_read(command):
    policy = PermissionPolicy(allow=[f"Bash({command.split()[0]} *)"])
    assert policy.check(bash(command)).decision == "ask"


def test_an_output_option_is_allowed_where_a_redirect_would_be():
    policy = PermissionPolicy(allow=["Bash(git log *)", "Edit(build/**)"])
    assert policy.check(bash("git log --output=build/log")).decision == "allow"


@pytest.mark.parametrize("script", ["1,5p;20,25p", "3a\\    x = 1", "s/</<=/", "s/a/.env/"])
def test_a_plain_sed_script_is_not_taken_for_a_path(script):
    policy = PermissionPolicy(read_deny=[".env"], allow=["Bash(sed *)"])
    assert policy.check(bash(f"sed -i '{script}' src/app.py")).decision == "allow"


@pytest.mark.parametrize(
    ("field", "rule"),
    [
        *(("allow", rule) for rule in ("mcp__*", "Bash(cd * && make)", "Bash(make * > log)", "Read(a /b)")),
        *(("allow", rule) for rule in ("Bash(echo $A)", "Bash(detach:true)", "Bash(xargs *)")),
        *(("deny", rule) for rule in ("Read(./.env, ./keys)", "WebFetch(domain:.example.test)")),
    ],
)
def test_a_rule_that_can_never_match_loads_with_a_warning(field, rule):
    with pytest.warns(UserWarning, match=f"{re.escape(repr(rule))} can never match"):
        PermissionPolicy(**{field: [rule]})


def test_an_allow_rule_must_name_its_mcp_server():
    assert PermissionPolicy(allow=["mcp__*"]).check(ToolCall("mcp__db__drop")).decision == "ask"


def test_another_programs_tools_and_keys_are_passed_over_with_a_warning(project):
    document = {
        "permissions": {
            "allow": ["Skill(review)", "Bash(ls *)", "Bash(echo a\nb)"],
            "deny": ["PowerShell(Remove-Item *)", "Read(./.env)", "Agent(model:large)"],
            "disableAutoMode": "disable",
        },
        "autoMode": {"classifyAllShell": True},
    }
    with pytest.warns(UserWarning, match="passed over") as caught:
        policy = load(project, document)
    assert (policy.allow, policy.deny) == (["Bash(ls *)"], ["Read(./.env)", "Agent(model:large)"])
    assert len(caught) == 5


@pytest.mark.parametrize(
    "permissions",
    [
        *({"deny": [rule]} for rule in ("Bsah(rm *)", "terminal(rm *)", "Read({a,b})", "WebFetch(a.test)")),
        *({"blocked": ["Bash"]}, {"Deny": "Bash"}),
    ],
)
def test_a_slip_that_would_drop_a_protection_is_still_refused(project, permissions):
    with pytest.raises(InvalidPolicyError):
        load(project, {"permissions": permissions})


def test_a_tool_that_the_file_declares_is_not_another_programs(project):
    tools = {"Terminal": {"kind": "shell", "arguments": ["line"]}}
    policy = load(project, {"permissions": {"deny": ["Terminal(rm *)"]}, "agentcore": {"tools": tools}})
    assert policy.check(ToolCall("Terminal", {"line": "rm a"})).decision == "deny"
