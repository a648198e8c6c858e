"""Valid TypeScript that the grammar rejects, spelled so that it does not. Every line keeps its number."""

import re
from collections.abc import Iterator, Sequence

_TOKEN = re.compile(
    r"""
    (?P<comment> //[^\n]* | /\*.*?(?:\*/|\Z) )
    | "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'? | `(?:[^`\\]|\\.)*+`?
    | (?:(?<=[(,=:!&|?])|(?<=[(,=:!&|?n][ ])) /(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.){0,200}+\]){1,500}+/
    | [\w$]+ | => | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_HIDDEN = re.compile(r"\$\$hidden_([0-9a-f]*)\$\$")
_WORD = re.compile(r"[\w$]+")
# At the start of a line, the grammar takes `in_progress` for the operator `in`.
_TAKEN_FOR_OPERATOR = re.compile(r"in(stanceof)?[\d_$]")
_BEFORE_A_TYPE = {":", ".", "|", "&", "=>", "is", "typeof", "keyof", "asserts", "readonly", "unique", "-"}
_TAKE_TYPE_PARAMETERS = {"new", "async", "function", "return", "await", "yield"}
_ALSO_MEMBER_NAMES = {"in", "instanceof", "abstract", "accessor", "as", "satisfies", "is", "extends"}
_BUILT_IN_TYPES = {"any", "boolean", "never", "number", "object", "string", "symbol", "undefined", "unknown"}
_MAX_TYPE_PARAMETER_TOKENS = 2000

_Edit = tuple[int, int, str]


def repaired(source: str) -> str:
    """The source with semicolons where the grammar misses them, and without the syntax that it lacks."""
    tokens = [token for token in _TOKEN.finditer(source) if not token["comment"]]
    pieces, position = [], 0
    for start, end, text in _edits(source, tokens):
        if start >= position:
            pieces += [source[position:start], text]
            position = end
    return "".join([*pieces, source[position:]])


def restored(text: str) -> str:
    """Text from a repaired source, with what was hidden from the grammar."""
    return _HIDDEN.sub(lambda hidden: bytes.fromhex(hidden[1]).decode(), text)


def _hidden(text: str) -> str:
    """An identifier that stands for `text`."""
    return f"$$hidden_{text.encode().hex()}$$"


def _edits(source: str, tokens: Sequence[re.Match[str]]) -> Iterator[_Edit]:
    words = [*(token[0] for token in tokens), *[""] * 5]  # The padding serves both ends.
    for index, token in enumerate(tokens):
        word, before, after = words[index], words[index - 1], words[index + 1]
        start, end = token.span()
        previous_end = tokens[index - 1].end() if index else 0
        starts_line = source.find("\n", previous_end, start) >= 0
        if starts_line and _starts_member(words, index) and _ends_type(words, index - 1):
            yield previous_end, previous_end, ";"

        if word in ("in", "out") and _is_variance(words, index):
            yield start, end, ""
        elif word == "import" and (after, words[index + 3], words[index + 4]) == ("(", ")", "."):
            yield start, tokens[index + 3].end(), _hidden_lines(source[start : tokens[index + 3].end()])
        elif word == "global" and after == "{" and (starts_line or before in "{};") and before != "declare":
            yield start, start, "declare "
        elif (before, word, after) == ("export", "type", "*"):
            yield start, end, ""
        elif (before, word) == ("default", "function") and after in ("(", "<"):
            yield end, end, f" {_hidden('default')}"
        elif _is_misread_label(before, word, after) or _TAKEN_FOR_OPERATOR.match(word):
            yield start, end, _hidden(word)


def _hidden_lines(text: str) -> str:
    return "\n" * text.count("\n") + _hidden(text)


def _starts_member(words: Sequence[str], index: int) -> bool:
    """Whether a member starts here that the grammar takes for more of the line before."""
    if words[index] in _ALSO_MEMBER_NAMES:
        return words[index + 1] in (":", "(") or words[index + 1 : index + 3] == ["?", ":"]
    if words[index] != "<" or not _WORD.fullmatch(words[index + 1]):
        return False
    depth = 0
    for position in range(index, min(index + _MAX_TYPE_PARAMETER_TOKENS, len(words) - 1)):
        depth += {"<": 1, ">": -1}.get(words[position], 0)
        if depth == 0:
            return words[position + 1] == "("
    return False


def _ends_type(words: Sequence[str], index: int) -> bool:
    word = words[index]
    if _WORD.fullmatch(word):
        # After anything else, it is a name that its own type parameters follow on the next line.
        return words[index - 1] in _BEFORE_A_TYPE and word not in _TAKE_TYPE_PARAMETERS
    return word != "=>" and word.endswith((")", "]", "}", ">", '"', "'", "`"))


def _is_variance(words: Sequence[str], index: int) -> bool:
    """As in `<in out T>`."""
    before = words[index - 2] if words[index - 1] == "in" else words[index - 1]
    after = words[index + 1]
    is_name = _WORD.fullmatch(after) and after not in ("extends", "as", "in", "of", "instanceof", "satisfies")
    return before in ("<", ",") and bool(is_name)


def _is_misread_label(before: str, word: str, after: str) -> bool:
    """As in `[symbol: string]` and `{abstract: boolean}`."""
    if after not in (":", "?"):
        return False
    return word in ("abstract", "accessor") or (word in _BUILT_IN_TYPES and before in ("[", ","))
