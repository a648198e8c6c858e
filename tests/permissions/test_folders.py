"""Commands that reach a protected file through a folder that holds it."""

import pytest

from prefect_agentcore import PermissionPolicy
from tests.permissions.scripted import bash
from tests.permissions.test_shell import EVERYDAY, EVERYDAY_RULES

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.filterwarnings("ignore:The allow rule")]


@pytest.fixture(autouse=True)
def checkout(project):
    for name in (".git/hooks/check.py", ".venv/lib/six.py", "uv.lock", "web/api.ts", "cmd/api.go", "lib.rs"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()


def verdict(command, **rules):
    return PermissionPolicy(allow=["Bash(*)"], **rules).check(bash(command))


@pytest.mark.parametrize(
    "options",
    [
        *("-v .:/a", "-v ./:/a:ro", "-v.:/a", "-itv .:/a", "--volume .:/a", "--volume=.:/a", "-v=.:/a"),
        *("-v ..:/a", "-v {project}:/a", "-v ./vendor:/a", "-v ./src:/a -v .:/b", "-v '.:/my app'"),
        *("--mount type=bind,source=.,target=/a", "--mount=src=.,dst=/a,type=bind,readonly"),
        *("--mount 'type=bind,\"Source=.\",target=/a'", "--bind ./src:/a,.:/b"),
    ],
)
@pytest.mark.parametrize("program", ["docker run", "sudo podman create", "docker compose run"])
def test_mounting_a_folder_that_holds_a_denied_file_is_not_allowed_by_rule(project, program, options):
    found = verdict(f"{program} {options.format(project=project)} img", read_deny=[".env"])
    assert (found.decision, "which `.env` protects" in found.reason) == ("ask", True)


@pytest.mark.parametrize("mount", ["-v ./.env:/a", "-v ~/.ssh:/a:ro", "--mount type=bind,src=keys,dst=/a"])
def test_mounting_a_denied_path_is_denied(mount):
    assert verdict(f"docker run {mount} img", read_deny=[".env", ".ssh"]).source == "read_deny"


@pytest.mark.parametrize(
    "command",
    [
        *("docker run -v ./src:/a img", "docker run --mount type=bind,src=src,dst=/a img"),
        *("docker run -v vendor:/a img", "docker run -p 80:80 vendor:latest", "sed /:/d README.md"),
        *("grep -v .:/a README.md", "git log -G/:/", "awk '/:/{print}' README.md"),
    ],
)
def test_other_mounts_and_words_that_look_like_one_are_allowed(command):
    assert verdict(command, read_deny=[".env"]).decision == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *("git clean -fd", "git clean -fdx .", "git clean -f src", "git clean -f -e tests", "git clean -fen"),
        *("git clean -f '*.py'", "git -C src clean -f", "cd src && git clean -f", "git clean -f -- -n src"),
        *("git clean -f --exclude tests", "git clean -n --no-dry-run -f", "cd tests && git clean -f :/"),
        *("git reset --hard", "cd tests && git reset --hard HEAD~1", "git checkout .", "git checkout -f x"),
        *("git checkout HEAD -- src", "git restore .", "git restore -SW .", "git rm -r src", "git mv src a"),
        *("git switch --discard-changes main", "git stash -u", "git stash push --include-untracked"),
        *("ruff format .", "ruff format", "ruff format src", "ruff format --line-length 100", "black ."),
        *("ruff format --config README.md", "ruff -q format", "ruff check --fix", "ruff check . --fix-only"),
        *("uv run ruff format .", "uvx ruff@latest format", "python -m black src", "isort .", "yapf -ir ."),
        *("unheard-of --fix .", "unheard-of --write src", "unheard-of fmt ."),
        *("docker run -v .:/a img", "docker run --mount type=bind,src=src,dst=/a,ro=false img"),
    ],
)
@pytest.mark.parametrize("rules", [{"deny": ["Edit(src/app.py)"]}, {"ask": ["Edit(**/app.*)"]}], ids=str)
def test_changing_a_folder_that_holds_a_protected_file_is_not_allowed_by_rule(command, rules):
    found = verdict(command, **rules)
    assert (found.decision, "src/app.py, which `Edit(" in found.reason) == ("ask", True)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        *(("npx prettier --write .", "web/api.ts"), ("prettier -w '**/*.ts'", "web/api.ts")),
        *(("eslint --fix", "web/api.ts"), ("gofmt -w .", "cmd/api.go"), ("go fmt ./...", "cmd/api.go")),
        *(("cargo fmt", "lib.rs"), ("cd src && cargo clippy --fix", "lib.rs")),
        *(("git clean -fdx", ".venv/lib/six.py"), ("ruff format .venv", ".venv/lib/six.py")),
    ],
)
def test_a_tool_is_stopped_by_a_file_that_it_would_change_and_by_no_other(command, file):
    assert verdict(command, deny=[f"Edit({file})"]).decision == "ask"
    assert verdict(command, deny=["Edit(.git/**)"]).decision == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *("git clean -nd", "git clean --dry-run", "git clean -fd tests", "git restore --staged ."),
        *("git rm -r --cached .", "git reset", "git reset --soft HEAD~1", "git checkout main", "git stash"),
        *("git checkout -b src", "git restore tests", "cd tests && git clean -f", "git add .", "git pull"),
        *("ruff check .", "ruff format --check .", "ruff format --diff", "ruff format tests", "pytest ."),
        *("ruff format -q tests/test_app.py", "ruff check --fix tests", "black --check .", "isort -c ."),
        *("ruff format --help", "prettier --check .", "gofmt -w .", "cargo fmt", "docker build ."),
        *("docker run -v .:/a:ro img", "docker run --mount type=bind,src=.,dst=/a,readonly img"),
    ],
)
def test_a_command_that_leaves_the_protected_file_alone_is_allowed(command):
    assert verdict(command, deny=["Edit(src/app.py)"]).decision == "allow"


@pytest.mark.parametrize("command", [*EVERYDAY, "ruff format .", "ruff check --fix ."])
def test_everyday_commands_are_allowed_beside_protected_files(command):
    deny = ["Edit(.git/**)", "Edit(.venv/**)", "Edit(.env)", "Edit(*.lock)"]
    assert PermissionPolicy(deny=deny, allow=EVERYDAY_RULES).check(bash(command)).decision == "allow"


@pytest.mark.slow
def test_a_large_folder_stops_a_formatter_only_if_it_may_hold_a_protected_file(project):
    for number in range(20_001):
        (project / "tests" / str(number)).touch()
    assert verdict("ruff format .", deny=["Edit(./config/**)"]).decision == "allow"
    assert "too many files" in verdict("ruff format .", deny=["Edit(config/**)"]).reason  # At any depth.
    assert "too many files" in verdict("ruff format .", deny=["Edit(*.lock)"]).reason
    (project / "tests").rename(project / "node_modules")
    assert verdict("ruff format .", deny=["Edit(*.lock)"]).decision == "allow"
