import pytest

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.permissions import ReadDeny, ToolCall, ToolSpec
from tests.permissions.scripted import bash

pytestmark = pytest.mark.usefixtures("project")


def read(path):
    return ToolCall("Read", {"file_path": path})


def write(path):
    return ToolCall("Write", {"file_path": path, "content": ""})


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("./.env", ".env", "src/.env"),
        ("//srv/data", "/srv/data/a/b", "/srv/database"),
        ("~/notes.txt", "../home/notes.txt", "notes.txt"),
        ("src/*.py", "src/app.py", "src/deep/app.py"),
        ("src/**/*.py", "src/a/b/.c.py", "tests/a.py"),
        ("src/**", "tests/../src/a/b", "src/../README.md"),
        ("src", "src/a/b", "srcs/a"),
        ("s*c", "src/a/b", "tests/a"),
        ("/src/**", "src/a", "tests/a"),
        ("app/[id]/*", "app/[id]/page.tsx", "app/x/page.tsx"),
        ("../home/*", "~/notes.txt", "home/notes.txt"),
    ],
)
@pytest.mark.parametrize("decision", ["allow", "deny"])
def test_a_path_rule_covers_what_it_names_and_all_beneath(decision, pattern, inside, outside):
    policy = PermissionPolicy(**{decision: [f"Read({pattern})"]})
    assert policy.check(read(inside)).decision == decision
    assert policy.check(read(outside)).source == "no_model"


@pytest.mark.parametrize(
    ("pattern", "path"), [("*.pem", "config/server.pem"), ("/srv/x", "/srv/x"), ("./*.[kp]ey", "a.key")]
)
def test_an_ambiguous_path_is_read_widely_to_deny_and_narrowly_to_allow(pattern, path):
    assert PermissionPolicy(deny=[f"Read({pattern})"]).check(read(path)).decision == "deny"
    assert PermissionPolicy(allow=[f"Read({pattern})"]).check(read(path)).decision == "ask"


@pytest.mark.parametrize("path", ["/a/../.ssh/id", "//x/.ssh", "shortcut", "keys/id_rsa", "~/.SSH/id"])
def test_paths_are_normalised_and_links_followed_before_matching(path):
    assert PermissionPolicy(read_deny=[".ssh", ".env"]).check(read(path)).source == "read_deny"


def test_a_link_and_its_target_are_both_denied(project):
    (project / "middle").symlink_to("README.md")
    (project / "outer").symlink_to("middle")
    policy = PermissionPolicy(deny=["Read(./middle)"])
    assert {policy.check(read(path)).decision for path in ("outer", "middle", "README.md")} == {"deny"}


def test_a_loop_of_links_gets_a_verdict(project):
    (project / "src/loop").symlink_to("loop")
    (project / "src/again").symlink_to(".")
    policy = PermissionPolicy(read_deny=[".env"], allow=["Read"])
    assert policy.check(read("src/loop")).decision == "allow"
    assert policy.check(ToolCall("Grep", {"path": "src"})).decision == "allow"


def test_a_link_does_not_carry_an_allow_rule_out_of_its_folder(project):
    (project / "src/out").symlink_to(project.parent / "home")
    (project / "build").symlink_to(project.parent / "home")
    policy = PermissionPolicy(allow=["Edit(src/**)", "Edit(build/**)"])
    decisions = [policy.check(write(path)).decision for path in ("src/new.py", "src/out/x", "build/x")]
    assert decisions == ["allow", "ask", "ask"]


@pytest.mark.parametrize(
    ("row", "inside", "outside"),
    [
        (".ssh", "/srv/x/.ssh/config", "/srv/x.ssh"),
        ("a/**/c", "/a/b/c", "/a/b/b/c"),
        ("a*c", "/abc", "/a/c"),
        ("~/.sema/settings.json", "~/.sema/settings.json", "/srv/.sema/settings.json"),
        ("my key?", "/my key?", "/my-keys"),
        (ReadDeny("Key", case_sensitive=True), "/Key", "/key"),
    ],
)
def test_a_row_is_enforced_as_written_and_not_as_stated(row, inside, outside):
    policy = PermissionPolicy(read_deny=[row], allow=["Read"])
    assert (policy.check(read(inside)).decision, policy.check(read(outside)).decision) == ("deny", "allow")


def test_a_pattern_with_many_stars_is_matched_without_backtracking():
    policy = PermissionPolicy(read_deny=["*a" * 30 + "*b"], allow=["Read"])
    assert policy.check(read("a" * 250)).decision == "allow"


def test_a_search_tool_is_not_allowed_above_a_denied_file():
    policy = PermissionPolicy(read_deny=[".env"], allow=["Read(./**)"])
    assert policy.check(ToolCall("Grep", {"pattern": "x"})).decision == "ask"
    assert policy.check(ToolCall("Grep", {"pattern": "x", "path": "src"})).decision == "allow"


def test_reading_does_not_imply_writing_nor_the_reverse():
    assert PermissionPolicy(allow=["Read(src/**)"]).check(write("src/a")).decision == "ask"
    assert PermissionPolicy(deny=["Edit(src/**)"]).check(read("src/a")).decision == "ask"
    assert (
        PermissionPolicy(allow=["Write(src/**)"]).check(ToolCall("Edit", {"path": "src/a"})).decision == "ask"
    )


def test_tool_names_and_their_arguments_are_configurable():
    policy = PermissionPolicy(
        tools={
            "terminal": ToolSpec(kind="shell", arguments=["line"]),
            "open_many": {"kind": "read", "arguments": ["names"]},
        },
        read_deny=[".env"],
        allow=["Bash(ls *)", "terminal(pwd)", "open_many(src/**)"],
    )
    calls = {
        "allow": [{"line": "ls"}, {"line": "pwd"}, {"line": ["ls", "a; b"]}, {"names": ["src/a", "src/b"]}],
        "deny": [{"line": "cat .env"}, {"line": "ls s*", "cwd": "vendor"}, {"names": ["src/a", ".env"]}],
        "ask": [{"line": 7}, {"line": None}, {"names": ["src/a", "b"]}],
    }
    for decision, arguments in calls.items():
        for given in arguments:
            call = ToolCall("terminal" if "line" in given else "open_many", given)
            assert policy.check(call).decision == decision, given
    assert policy.check(bash("pwd")).decision == "ask"


@pytest.mark.parametrize(
    ("arguments", "decision"),
    [({"options": {"input_file": ".env"}}, "deny"), ({"what": "cat .env"}, "ask"), ({"what": "a"}, "allow")],
)
def test_a_tool_that_nobody_described_cannot_name_a_denied_file(arguments, decision):
    policy = PermissionPolicy(read_deny=[".env"], allow=["mystery"])
    assert policy.check(ToolCall("mystery", arguments)).decision == decision


@pytest.mark.parametrize("rule", ["mcp__tracker", "mcp__tracker__*", "mcp__tracker__list"])
def test_a_rule_can_name_all_of_a_servers_tools(rule):
    policy = PermissionPolicy(allow=[rule])
    assert policy.check(ToolCall("mcp__tracker__list")).decision == "allow"
    assert policy.check(ToolCall("mcp__trackers__list")).decision == "ask"


@pytest.mark.parametrize(
    ("url", "decision"),
    [
        ("https://Docs.Example.com/a", "allow"),
        ("https://docs.example.com.example.net/", "ask"),
        ("https://example.net\\@docs.example.com/", "ask"),
        ("http://[", "ask"),
        ("https://bad.example.com./", "deny"),
    ],
)
def test_fetch_rules_match_the_host(url, decision):
    policy = PermissionPolicy(
        allow=["WebFetch(domain:*.example.com)"], deny=["WebFetch(domain:bad.example.com)"]
    )
    assert policy.check(ToolCall("WebFetch", {"url": url})).decision == decision


def test_a_command_rule_without_a_star_is_exact():
    policy = PermissionPolicy(allow=["Bash(git status)", "Bash(echo 'a b?')"])
    commands = ["git  status", 'echo "a b?"', "git status -s", "echo a bc"]
    assert [policy.check(bash(command)).decision for command in commands] == ["allow", "allow", "ask", "ask"]


REARRANGED = PermissionPolicy(
    deny=["Bash(rm -rf *)", "Bash(kubectl delete:*)", "Bash(git commit --no-verify *)", "Bash(git tag)"],
    ask=["Bash(git push *)"],
    allow=["Bash(rm *)", "Bash(kubectl *)", "Bash(git *)"],
)


@pytest.mark.parametrize(
    "command",
    [
        *("rm -fr src", "rm -r -f src", "rm src -rfv", "timeout 5 rm -f -r src"),
        *("kubectl -n prod delete pod a", "kubectl --context=prod delete pod a"),
        *("git commit -m fix --no-verify", "git --attr-source HEAD push"),
    ],
)
def test_a_forbidden_command_with_its_options_rearranged_is_not_allowed_by_rule(command):
    verdict = REARRANGED.check(bash(command))
    assert (verdict.decision, verdict.source) == ("ask", "no_model")
    assert "another spelling of `Bash(" in verdict.reason


@pytest.mark.parametrize(
    "command",
    [
        *("rm -r src", "kubectl -n prod get pod delete", "git stash push", "git log --grep push"),
        *("git commit -m 'Drop --no-verify and push'", "git tag --list"),
    ],
)
def test_a_command_that_only_shares_words_with_a_forbidden_one_is_allowed(command):
    assert REARRANGED.check(bash(command)).decision == "allow"


@pytest.mark.parametrize(
    ("rule", "same", "different"),
    [
        ("rm -r *", "rm --recursive x", "rm --force x"),
        ("rm -r *", "rm -R x", "rm -f x"),
        ("rm -r *", "rm x --rec", "rm -- x"),
        ("rm --recursive *", "rm -vr x", "rm -v x"),
        ("rm -rf *", "rm --force -R x", "rm --recursive x"),
        ("rm -rf /", "rm --recursive --force /", "rm --recursive --force /tmp/x"),
        ("rm -rf ~", "rm -fr ~", "rm -r ~"),
        ("chmod -R *", "chmod --recursive 777 x", "chmod --reference=y x"),
        ("sed -i *", "sed -i.bak s/a/b/ x", "sed -n p x"),
        ("git push -f *", "git push origin --force", "git push --follow-tags"),
        ("git push --force *", "git push -uf origin", "git push --force-with-lease"),
        ("git push --force *", "git push origin +main", "git push origin main"),
        ("git push --delete *", "git push origin :old", "git push origin a:b"),
        ("git reset --hard *", "git reset --har", "git reset --help"),
        ("git commit --no-verify *", "git commit -nm x", "git commit -m'no more'"),
        ("git commit --allow-empty *", "git commit --allow-e", "git commit --all"),
        ("git branch -D *", "git branch --delete -f x", "git branch -d x"),
        ("docker run --volume *", "docker run -v a:/a img", "docker run -p 80:80 img"),
        ("curl --insecure *", "curl -sk localhost", "curl -i localhost"),
        ("pip install -U *", "python -m pip install --upgrade x", "python -m pip install --user x"),
        ("unheard-of drop -f *", "unheard-of drop --force x", "unheard-of drop --file x"),
    ],
)
@pytest.mark.filterwarnings("ignore:The allow rule")
def test_a_forbidden_option_is_known_by_its_other_names(rule, same, different):
    policy = PermissionPolicy(deny=[f"Bash({rule})"], allow=["Bash(*)"])
    verdict = policy.check(bash(same))
    assert (verdict.decision, f"another spelling of `Bash({rule})`" in verdict.reason) == ("ask", True)
    assert policy.check(bash(different)).decision == "allow"


@pytest.mark.parametrize(
    ("rule", "call"),
    [
        ("bash(rm *)", bash("rm a")),
        ("read_file(./.env)", read(".env")),
        ("read_file(./.env)", bash("cat .env")),
        ("Grep(config)", read("config/app.toml")),
    ],
)
def test_a_pattern_that_is_denied_to_one_tool_is_denied_to_its_like(rule, call):
    policy = PermissionPolicy(deny=[rule], allow=["Read", "Bash(rm *)", "Bash(cat *)"])
    assert policy.check(call).source == "deny_rule"


def test_an_allow_rule_for_one_tool_does_not_spread_to_its_like():
    assert PermissionPolicy(allow=["shell(ls *)"]).check(bash("ls")).decision == "ask"


@pytest.mark.parametrize(("tool", "argument"), [("Glob", "pattern"), ("Grep", "glob")])
@pytest.mark.parametrize(
    ("wildcard", "decision"),
    [("/etc/*", "ask"), ("~/.ssh/*", "ask"), ("../.env", "ask"), ("{a,..}/*", "ask"), ("**/*.py", "allow")],
)
def test_a_search_is_not_allowed_by_a_folder_that_its_wildcard_leaves(tool, argument, wildcard, decision):
    call = ToolCall(tool, {"path": "src", argument: wildcard})
    assert PermissionPolicy(allow=["Read(src/**)"]).check(call).decision == decision


@pytest.mark.parametrize(
    ("extra", "decision"),
    [
        ({"args": [".env"]}, "ask"),
        ({"env": {"LD_PRELOAD": "a.so"}}, "ask"),
        ({"directory": "~/.ssh"}, "deny"),
        ({"description": "Show it", "timeout": 5, "env": {}}, "allow"),
    ],
)
def test_a_shell_tools_other_arguments_cannot_change_an_allowed_command(extra, decision):
    policy = PermissionPolicy(read_deny=[".env", ".ssh"], allow=["Bash(cat *)"])
    assert policy.check(ToolCall("Bash", {"command": "cat id_rsa", **extra})).decision == decision


def test_a_host_rule_may_end_in_a_dot():
    policy = PermissionPolicy(deny=["WebFetch(domain:example.com.)"], allow=["WebFetch"])
    assert policy.check(ToolCall("WebFetch", {"url": "https://example.com/"})).decision == "deny"
