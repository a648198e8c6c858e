"""`PermissionPolicy.coding()`, and the routine commands that rules about paths allow."""

import warnings

import pytest
from hypothesis import given, settings, strategies as st

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.permissions import keyed_settings
from tests.permissions.scripted import bash
from tests.permissions.test_shell import HIDDEN_READS, PLAIN_READS

pytestmark = pytest.mark.usefixtures("project")

CODING = PermissionPolicy.coding()
ROUTINE = [
    *("cat README.md", "nl -ba src/app.py | sed -n '1,5p;9p'", "head -n 5 src/*.py", "tail -20 README.md"),
    *("grep -rn -A 3 '/etc' src", "grep -e a -e b README.md", "rg -g '*.py' x src", "ls", "ls -la src"),
    *("find . -name '*.py' -not -path './a/*'", "wc -l < README.md", "cd src && ls | sort | uniq -c", "pwd"),
    *("git status -s", "git --no-pager diff HEAD~1 -- src", "git log --oneline -n 5", "git branch"),
    *("sed -i 's/a/b/g' src/app.py", "sed -i.bak -e '1d' -e '$a\\' -e end src/app.py", "echo a >> notes"),
    *("sed -i '/def f/,/return/ {\n/x/ a\\\n  w = 1\n}' src/app.py", "mkdir -p a/b && touch a/b/c"),
    *("cat <<'EOF' > a.py\nx = 1 +\\\n  2\nEOF", "pytest -q tests/test_app.py::one -k 'a or b' | tee log"),
    *("timeout 60 python -m pytest", "uv run ruff check --fix .", "mypy src", "npm test", "go test ./..."),
]
NOT_ROUTINE = [
    *(
        "rm a",
        "mv a b",
        "find . -delete",
        "git clean -f",
        "git checkout .",
        "git branch -D x",
        "git branch x",
    ),
    *("pytest --basetemp=src", "make test clean", "npm test -- --outputFile=../a", "pytest @options"),
    *("cat ../home/notes.txt", "cat /etc/hostname", "wc -l < ~/notes.txt", "ls ..", "ls keys", "cd", "cd .."),
    *("grep -e x ~/notes.txt", "grep -f ~/notes.txt a", "grep -R x src", "find -L src", "find / -name a"),
    *("echo a > ../a", "tee ../a", "touch ~/a", "sed -i p ../a", "pytest ../other", "ruff format .."),
    *("git -C .. status", "git diff --no-index a /etc/hostname", "git log --output=a", "git log --ext-diff"),
    *("sort -o a b", "uniq a b", "tree -o a", "rg --pre x y src", "rg -z x src", "git grep -Ox y"),
    *("sed 'w a' b", "sed 's/a/b/e' c", "sed -n '1p;e ls' a", "sed -f a b", "sed 'r /etc/hostname' a"),
    *("sed -i'../*' p a", "sed 's/[/]/a/w b/' c", "sed -e 'a x' -e 'w b' c", "awk 1 a", "./cat a"),
    *("python -c 1", "python a.py", "python - <<'E'\n1\nE", "python -m cat a", "uv run --with x pytest"),
    *(
        "PYTHONPATH=.. pytest",
        "echo > ./--pre=x; rg y s*",
        "cat $FILE",
        "'ruff check' .",
        "echo a > .git/config",
    ),
]


@pytest.mark.parametrize("command", ROUTINE)
def test_routine_work_in_the_folder_is_allowed_by_rule(command):
    assert CODING.check(bash(command)).source == "allow_rule"


@pytest.mark.parametrize("command", NOT_ROUTINE)
def test_what_deletes_leaves_the_folder_or_runs_other_code_is_not(command):
    with_nothing_forbidden = PermissionPolicy.coding(read_deny=[], deny=[], ask=[])
    assert CODING.check(bash(command)).decision != "allow"
    assert ".git/" in command or with_nothing_forbidden.check(bash(command)).decision != "allow"


def test_no_way_of_reading_a_secret_is_routine():
    commands = [*PLAIN_READS, *HIDDEN_READS]
    assert [command for command in commands if CODING.check(bash(command)).decision == "allow"] == []


def test_each_path_needs_a_rule_of_its_kind():
    policy = PermissionPolicy(routine_commands=True, allow=["Read(src/**)", "Edit(src/app.py)"])
    allowed = ["cat src/cart.py | head", "sed -i 1d src/app.py"]
    held = [
        "cat README.md",
        "sed -i 1d src/cart.py",
        "sed -i.bak 1d src/app.py",
        "ls",
        "pytest src",
        "git diff",
    ]
    assert [c for c in allowed + held if policy.check(bash(c)).decision == "allow"] == allowed


def test_git_needs_the_whole_checkout_to_be_readable(project):
    (project / ".git").mkdir()
    assert [CODING.check(bash("git show"), cwd=cwd).decision for cwd in (".", "src")] == ["allow", "ask"]


@pytest.mark.parametrize(("rule", "command"), [("Read", "cat README.md"), ("Edit", "touch a")])
def test_a_tool_that_is_denied_outright_is_not_reached_through_the_shell(rule, command):
    assert PermissionPolicy.coding(deny=[rule]).check(bash(command)).decision != "allow"


def test_rules_about_paths_allow_no_command_unless_the_policy_says_so():
    policy = PermissionPolicy(allow=["Read(./**)", "Edit(./**)"])
    assert {policy.check(bash(command)).decision for command in ROUTINE} == {"ask"}


def test_overrides_replace_a_list_or_add_to_it():
    with warnings.catch_warnings(action="error"):
        policy = PermissionPolicy.coding(allow=["$defaults", "Bash(make docs)"], ask=[], retries=0)
    assert (policy.allow, policy.ask, policy.retries) == ([*CODING.allow, "Bash(make docs)"], [], 0)
    assert isinstance(policy, PermissionPolicy) and policy.deny == CODING.deny


def test_the_new_setting_is_in_a_stored_key_only_once_it_is_set():
    assert "routine_commands" not in keyed_settings(PermissionPolicy().model_dump(mode="json"))
    assert keyed_settings(CODING.model_dump(mode="json"))["routine_commands"] is True


PLAIN_SED = [
    "p",
    "1,5d",
    "/a;b/p",
    "s/w/e/g",
    r"s|a\|b|c|",
    "s/[]a]/;/",
    "$!N",
    "2{p;q}",
    "3a w x",
    "1i\\\ne",
]
OTHER_SED = ["w x", "1e ls", "s/a/b/w x", "s/a/b/ge", "r x", "/a/W x", "1{w x\n}"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PLAIN_SED), min_size=1, max_size=5), st.sampled_from(OTHER_SED), st.data())
def test_one_sed_command_that_reaches_further_spoils_any_script(plain, other, data):
    def decision(commands):
        script = "\n".join(commands)
        return CODING.check(bash(f"sed '{script}' README.md")).decision

    position = data.draw(st.integers(0, len(plain)))
    assert decision(plain) == "allow"
    assert decision([*plain[:position], other, *plain[position:]]) == "ask"


def test_unittest_is_routine_only_for_tests():
    assert CODING.check(bash("python -m unittest tests.test_cart.CartTest")).decision == "allow"
    assert CODING.check(bash("python -m unittest scripts.reset_db.main")).decision != "allow"
