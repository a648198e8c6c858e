"""Asking a run's questions of the person at the terminal."""

import sys
from collections.abc import Sequence

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.cli._assignments import answer_text
from prefect_agentcore.cli._output import note
from prefect_agentcore.runs import Question, checked_answer, describe_questions, exact_line, names_of


def ask_at_the_terminal(questions: Sequence[Question]) -> dict[str, object]:
    """The answers by name, as far as the person gives them. Without a terminal there are none."""
    answers: dict[str, object] = {}
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return answers
    _drop_what_was_typed()
    note(f"The run asks:\n{describe_questions(questions)}\n\nCtrl-D leaves it waiting.")
    try:
        for name, question in zip(names_of(questions), questions, strict=True):
            answers[name] = _valid_answer(name, question)
    except EOFError:
        note("")
    except KeyboardInterrupt:
        note("")
        return {}
    return answers


def _valid_answer(name: str, question: Question) -> object:
    hint = "" if question.default is None else " (Enter takes the one above)"
    while True:
        print(f"{exact_line(name)}{hint}> ", end="", file=sys.stderr, flush=True)
        typed = input()
        try:
            value = question.default if hint and not typed.strip() else answer_text(question, typed)
            checked_answer(question, value)
        except InvalidInputError as invalid:
            note(str(invalid))
        else:
            return value


def _drop_what_was_typed() -> None:
    """A key that was pressed while the run worked must not approve what nobody has read."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
