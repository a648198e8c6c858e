"""What well-known programs do with their arguments. Of any other program we assume the worst."""

import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence

from prefect_agentcore.permissions._effects import CallEffects, located
from prefect_agentcore.permissions._sed import parse_sed
from prefect_agentcore.permissions._side_effects import output_files, starts_a_program
from prefect_agentcore.permissions._sweeps import formatter_sweeps, git_sweeps
from prefect_agentcore.permissions._wrappers import SHELLS


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TEXT_ONLY = _names("echo printf which type command true false sleep basename dirname export unset set")
_NAMES_ONLY = _TEXT_ONLY | _names("ls cd pushd pwd du df tree stat find test realpath readlink mkdir")
_SEARCHERS = _names("grep egrep fgrep rgrep zgrep rg ag ack")
# Given a folder, they pick out source files of their own language.
_SOURCE_TOOLS = _names(
    "pytest unittest ruff mypy pyright black isort flake8 pylint eslint prettier tsc jest vitest go gofmt "
    "cargo pip pip3 uv npm pnpm yarn make cmake"
)
_READERS = _NAMES_ONLY | _SEARCHERS | _names("cat head tail wc diff cmp cut nl jq file pytest mypy")
_WRITERS = _names("rm rmdir unlink shred mv tee touch truncate chmod chown chgrp mkdir")
_SCRIPTABLE = _names("vi vim nvim view ex ed emacs gdb lldb sqlite3 duckdb m4 expect ssh cpio pax ln at fd")
_INTERPRETER = re.compile(r"(python|pypy|node|nodejs|perl|ruby|php|lua|deno|bun|Rscript|tclsh|pwsh)[\d.]*")
_HARMLESS_MODULES = _names("unittest venv json.tool compileall py_compile doctest")
_INDIRECT_OPTION = re.compile(
    r"--(pre|exec|eval|to-command|checkpoint-action|(use-)?compress-program|files0?-from|pathspec-from-file"
    r"|upload-pack|receive-pack|rsh|open-files-in-pager|extcmd|config-env)(=|$)|(?i:(.*=)?file:)"
)
_INDIRECT_FLAGS = {
    "tar": r"-\w*[TI].*",
    "zip": "-@",
    "curl": r"-\w*K.*|--config|(-T)?[\w./~-]*(\{[\w.,-]*\}|\[\w+-\w+\])[\w./-]*",
    "make": "(-f|.*=)?(-|/dev/.*)",
}
_VOLUME = re.compile(r"(?:--[\w-]+=|-[A-Za-z]+=?)?([./~][^:]*):/[^:]*(?::(.*))?")
_MOUNT_SOURCE = re.compile(r'(?:^|[,=])"?(?:source|src)=([^,"]+)', re.IGNORECASE)
_GIT_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")


def spellings(argv: Sequence[str]) -> list[str]:
    """The ways in which a deny rule may know this command: `/usr/bin/git -C x push` is `git push`."""
    program = os.path.basename(argv[0])
    forms = [argv, [program, *argv[1:]]]
    if program == "git":
        forms.append(["git", *_git_subcommand(argv[1:])])
    elif module := _python_module(program, argv[1:]):
        forms.append(module)
    return list(dict.fromkeys(map(" ".join, forms)))


def reads_contents(argv: Sequence[str]) -> bool:
    return os.path.basename(argv[0]) not in _NAMES_ONLY


def record_effects(argv: Sequence[str], folders: Collection[str], effects: CallEffects) -> None:
    """Add to `effects` the files that a command, which is no wrapper, would touch."""
    program, arguments = os.path.basename(argv[0]), argv[1:]
    folders = [*folders, *located(_other_folders(arguments), folders)]
    if module := _python_module(program, arguments):
        effects.argvs.append(module)
    if "/" in argv[0]:
        effects.reads += located(argv[:1], folders)
        effects.executed += located(argv[:1], folders)
    if program == "find" and any(re.fullmatch("-(delete|fprint.*|fls)", word) for word in arguments):
        effects.doubts.append("find changes files")
    _record_side_effects(program, arguments, folders, effects)
    if program == "sed" and _record_sed(arguments, folders, effects):
        return
    if _is_scripted(program, arguments):
        effects.blind_spots.append(f"{program} is given instructions that are not analysed")
    for word in arguments:
        if not re.fullmatch(r"[\w.~/+]+[\w./+-]*", word) or program in _TEXT_ONLY:
            effects.mention(word, folders)
    if program in _TEXT_ONLY:
        return
    if program in _SEARCHERS:
        arguments = _search_operands(program, arguments, folders, effects)
    elif program == "git" and (command := _git_subcommand(arguments))[:1] == ["grep"]:
        # Whatever paths it is given, they are patterns that git expands itself.
        arguments = ["grep", *_search_operands("grep", command[1:], folders, effects), "."]
    paths = located((name for word in arguments for name in _paths_in(word)), folders)
    effects.reads += paths
    effects.may_read += located((name for word in arguments for name in _glued_values(word)), folders)
    if program in SHELLS or _INTERPRETER.fullmatch(program):
        effects.executed += paths
    if _reads_trees(program, arguments):
        effects.read_trees += paths
        _record_mounts(program, arguments, folders, effects)
    if program == "git" and any(re.search(r"^:|[*?\[]", w) and " " not in w for w in _pathspecs(arguments)):
        effects.read_trees += folders
    _record_writes(program, arguments, paths, folders, effects)


def _record_side_effects(
    program: str, arguments: Sequence[str], folders: Collection[str], effects: CallEffects
) -> None:
    """What a program that people allow as a reader does besides reading."""
    if program == "git" and (command := _git_subcommand(arguments)):
        program, arguments = f"git {command[0]}", command[1:]
    if starts_a_program(program, arguments):
        effects.doubts.append(f"{program} is told to start another program")
    outputs = located(output_files(program, arguments), folders)
    effects.redirects += outputs
    effects.may_write += outputs


def _record_sed(arguments: Sequence[str], folders: Collection[str], effects: CallEffects) -> bool:
    """Add the files that sed is given, and say whether those are all that it touches."""
    sed = parse_sed(arguments)
    if sed is None:
        return False
    if sed.writes_or_runs:
        effects.doubts.append("sed is told to write another file or to start a program")
    if not sed.is_plain:
        return False
    paths = located(sed.files, folders)
    effects.reads += paths
    if sed.in_place:
        effects.writes += paths
        effects.may_write += [path + sed.backup_suffix for path in paths]
    return True


def _record_writes(
    program: str, arguments: Sequence[str], paths: list[str], folders: Collection[str], effects: CallEffects
) -> None:
    if program in _WRITERS or (program == "sed" and any(re.match(r"-\w*i|--in", a) for a in arguments)):
        effects.writes += paths
        effects.write_trees += paths
    elif program in ("cp", "install", "rsync") and arguments:
        effects.writes += located(arguments[-1:], folders)
        effects.write_trees += paths
        effects.may_write += paths
    elif program == "git":
        effects.may_write += paths
        effects.sweeps += git_sweeps(_git_subcommand(arguments), folders)
    elif program not in _READERS:
        effects.may_write += paths
        tool, *rest = _python_module(program, arguments) or [program, *arguments]
        effects.sweeps += formatter_sweeps(tool, rest, folders)


def _record_mounts(
    program: str, arguments: Sequence[str], folders: Collection[str], effects: CallEffects
) -> None:
    if program in _READERS or program in ("git", "sed", "tr") or program.endswith("awk"):
        return  # Their patterns can look like mounts.
    for source, read_only in (mount for word in arguments for mount in _mounts(word)):
        paths = located([source], folders)
        effects.reads += paths
        effects.read_trees += paths
        if not read_only:
            effects.may_write += paths
            effects.write_trees += paths


def _mounts(word: str) -> Iterator[tuple[str, bool]]:
    """The host's side of `./a:/b:ro` or `type=bind,src=a,dst=/b`, and whether it is read-only."""
    fields = word.split(",")
    for text in dict.fromkeys([word, *fields]):
        if volume := _VOLUME.fullmatch(text):
            yield volume[1], "ro" in (volume[2] or "").split(",")
    if len(fields) > 1:
        read_only = any(re.fullmatch("(ro|readonly)(=(true|1))?", field) for field in fields)
        yield from ((source, read_only) for source in _MOUNT_SOURCE.findall(word))


def _paths_in(word: str) -> list[str]:
    """The word, and what follows a marker in it: `--file=x`, `@x`, `HEAD:x`."""
    if re.match(r"https?://|--(exclude|ignore)[\w-]*=", word):
        return []
    names = [] if word.startswith("-") else [word]
    if " " not in word:
        names += [word[marker.end() :] for marker in re.finditer("[=@:]", word[:200])]
    return names


def _glued_values(word: str) -> list[str]:
    """What may be the value in `-xf.env`."""
    letters = re.match(r"-[A-Za-z]{1,8}", word)
    return [word[start:] for start in range(2, letters.end() + 1)] if letters else []


def _other_folders(arguments: Sequence[str]) -> list[str]:
    """Where `-C` and its like point. A second one may be relative to the first."""
    found: list[str] = []
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if match := re.fullmatch(r"(?:-C|--(?:directory|cwd|work-tree)(?:=|$))(.*)", word):
            folder = match[1] or following
            found += [folder, os.path.join(*found[-1:], folder)]
    return list(dict.fromkeys(found))[:16]


def _reads_trees(program: str, arguments: Sequence[str]) -> bool:
    if program == "git":  # It leaves ignored files alone, unless told otherwise.
        return not {"grep", "--no-index", "-f", "--force"}.isdisjoint(arguments)
    module = _python_module(program, arguments)
    return (module[0] if module else program) not in _NAMES_ONLY | _SOURCE_TOOLS


def _search_operands(
    program: str, arguments: Sequence[str], folders: Collection[str], effects: CallEffects
) -> list[str]:
    """The arguments without the pattern, and with "." where a recursive search names no path."""
    valued = "ABCDdefm" if program.endswith("grep") else "ABCEGMTdefgjmrt"
    positions, has_pattern, skip = [], False, False
    for position, word in enumerate(arguments):
        if skip:
            skip = False
        elif word.startswith("--"):  # An option that we do not know may take the next word.
            has_pattern = has_pattern or word.startswith(("--regexp", "--file="))
            skip = "=" not in word and not re.fullmatch("--(recursive|line-number|ignore-case|color)?", word)
        elif word.startswith("-") and word != "-":
            option = re.search(f"[{valued}]", word)
            has_pattern = has_pattern or (option is not None and option[0] in "ef")
            skip = option is not None and option.end() == len(word)
        else:
            positions.append(position)
    operands = list(arguments)
    if positions and not has_pattern:
        effects.mention(operands.pop(positions.pop(0)), folders)
    recursive = program not in ("grep", "egrep", "fgrep", "zgrep") or any(
        re.match(r"-\w*[rRd]|--(rec|der|di)", word) for word in arguments
    )
    named = located((arguments[position] for position in positions), folders)
    if recursive and not all(map(os.path.isdir, folders)):
        effects.blind_spots.append(f"{program} searches a folder that cannot be listed")
    return [*operands, "."] if recursive and not named else operands


def _is_scripted(program: str, arguments: Sequence[str]) -> bool:
    """Whether the real work is spelt in a language other than the shell's, or in a list of files."""
    if program in _TEXT_ONLY:
        return False
    flags = _INDIRECT_FLAGS.get(program)
    if any(_INDIRECT_OPTION.match(word) or (flags and re.fullmatch(flags, word)) for word in arguments):
        return True
    if _INTERPRETER.fullmatch(program):
        return _runs_inline_code(program, arguments)
    if program.endswith("awk"):
        return any(re.search(r"getline|system|ARG[VC]|[|>@]|^-[fEi]|^--", word) for word in arguments)
    if program == "sed":  # A plain one does not get this far.
        return True
    if program == "git":
        command = _git_subcommand(arguments)
        options = arguments[: len(arguments) - len(command)]
        runs_more = command[:2] in (["submodule", "foreach"], ["bisect", "run"]) or (
            command[:1] in (["rebase"], ["difftool"]) and "-x" in command
        )
        takes_ignored = command[:1] == ["stash"] and not {"-a", "--all"}.isdisjoint(command)
        return "-c" in options or runs_more or takes_ignored or any(word.startswith("!") for word in command)
    return program in _SCRIPTABLE or (program not in _READERS and any(map(_is_far_reaching, arguments)))


def _is_far_reaching(word: str) -> bool:
    """A program that reads files it is not given by name. One that we do not know may be its wrapper."""
    name = os.path.basename(word)
    return name in SHELLS or name in _SEARCHERS or name == "xargs" or bool(_INTERPRETER.fullmatch(name))


def _runs_inline_code(program: str, arguments: Sequence[str]) -> bool:
    if module := _python_module(program, arguments):
        return module[0].partition(".")[0] in sys.stdlib_module_names and module[0] not in _HARMLESS_MODULES
    if len(arguments) == 1 and arguments[0] in ("--version", "-V", "--test"):
        return False
    script = next((word for word in arguments if word not in ("-u", "-B", "-O", "--test")), "-")
    return script.startswith(("-", "/dev/", "/proc/")) or script in ("eval", "repl", "exec")


def _python_module(program: str, arguments: Sequence[str]) -> Sequence[str]:
    is_module = program.startswith("python") and len(arguments) > 1 and arguments[0] == "-m"
    return arguments[1:] if is_module else []


def _git_subcommand(arguments: Sequence[str]) -> list[str]:
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        position += 2 if arguments[position] in _GIT_VALUED else 1
    return list(arguments[position:])


def _pathspecs(arguments: Sequence[str]) -> list[str]:
    """The words in which git itself expands wildcards, for subcommands that print or stage contents."""
    command = _git_subcommand(arguments)
    shows_contents = command[:1] in (["diff"], ["show"], ["log"], ["add"], ["archive"])
    return [word for word in command[1:] if not word.startswith("-")] if shows_contents else []
