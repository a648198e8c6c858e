"""Open questions as Markdown, for a run's report and for the form in which they are answered."""

from collections.abc import Sequence

from prefect_agentcore._common import shorten
from prefect_agentcore.runs import Question, ShownQuestion, show_questions
from prefect_agentcore.ui._markdown import code_block, escape

_COLUMNS = 72
_MAX_QUESTIONS = 50
_MAX_ROWS = 1_000
_MAX_NOTE_CHARS = 500


def questions_markdown(questions: Sequence[Question]) -> str:
    """The first 50 questions, numbered as in the form and the terminal. They share about 1,000 rows."""
    count = min(len(questions), _MAX_QUESTIONS)
    if not count:
        return ""
    shown = show_questions(questions, columns=_COLUMNS, max_rows=_MAX_ROWS // count, count=count)
    parts = [question_markdown(each) for each in shown]
    if len(questions) > count:
        parts.append(f"And {len(questions) - count:,} more. `prefect-agentcore show` lists them all.")
    return "\n\n".join(parts)


def question_markdown(shown: ShownQuestion) -> str:
    parts = [f"#### {escape(shown.title)}"]
    if shown.rows:
        parts.append(code_block("\n".join(shown.rows)))
    parts.append(escape(f"Id: {shown.name}. Answers: {shorten(shown.accepts, _MAX_NOTE_CHARS)}."))
    return "\n\n".join(parts)
