"""Matching what a person typed to the questions that a run asks."""

from collections.abc import Mapping, Sequence

from prefect_agentcore._common import InvalidInputError, one_line
from prefect_agentcore.runs._records import Question

MAX_PROMPT_CHARS = 100_000
MAX_ANSWER_CHARS = 20_000
_CONFIRMATIONS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def name_of(question: Question, among: Sequence[Question]) -> str:
    """Its id, with its step in front if another step asks under the same id."""
    shared = any(other.id == question.id and other.step != question.step for other in among)
    return f"{question.step}:{question.id}" if shared else question.id


def describe_questions(questions: Sequence[Question]) -> str:
    lines = []
    for question in questions:
        answers = "text" if question.kind == "text" else ", ".join(question.options or ("yes", "no"))
        lines.append("  " + one_line(f"{name_of(question, questions)}: {question.prompt} ({answers})"))
    return "\n".join(lines)


def match_answers(
    questions: Sequence[Question], answers: Mapping[str, object]
) -> list[tuple[Question, bool | str]]:
    """Each answer with its question. One name never answers two questions."""
    matched = []
    for name, value in answers.items():
        meant = [
            question for question in questions if name in (question.id, f"{question.step}:{question.id}")
        ]
        if len(meant) != 1:
            names = ", ".join(name_of(question, questions) for question in meant or questions)
            problem = f"Several steps ask {name!r}" if meant else f"The run is not waiting for {name!r}"
            raise InvalidInputError(
                f"{problem}. "
                + (f"Answer one of: {names}." if names else "It asks nothing: `resume` continues it.")
            )
        matched.append((meant[0], checked_answer(meant[0], value)))
    return matched


def checked_answer(question: Question, value: object) -> bool | str:
    if question.kind == "confirm":
        if (confirmed := _CONFIRMATIONS.get(str(value).strip().lower())) is None:
            raise InvalidInputError(f"Answer {question.id!r} with yes or no, not {value!r:.60}.")
        return confirmed
    if not isinstance(value, str) or len(value) > MAX_ANSWER_CHARS:
        raise InvalidInputError(
            f"Answer {question.id!r} with text of at most {MAX_ANSWER_CHARS:,} characters."
        )
    if question.kind == "text" or value in question.options:
        return value
    alike = [option for option in question.options if option.strip().lower() == value.strip().lower()]
    if len(alike) != 1:
        raise InvalidInputError(f"Answer {question.id!r} with one of: {', '.join(question.options)}.")
    return alike[0]
