"""People's answers, and matching what a person typed to the questions that a run asks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.runs._records import Answer, Question, StepRecord, question_key
from prefect_agentcore.runs._typed_answers import checked_json

MAX_PROMPT_CHARS = 100_000
MAX_ANSWER_CHARS = 20_000
_CONFIRMATIONS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


class Answers(Mapping[str, bool | str]):
    """What people have answered in a run, by the key of each question."""

    def __init__(self, answers: Iterable[Answer] = ()) -> None:
        self._answers: dict[str, Answer] = {}
        self._by_step: dict[tuple[str, str], list[Answer]] = {}
        self._latest: dict[str, dict[tuple[str, str], bool | str]] = {}
        for answer in sorted(answers, key=lambda answer: answer.at):
            question = answer.question
            self._answers[question_key(question)] = answer
            self._by_step.setdefault((question.step, question.series), []).append(answer)
            self._latest.setdefault(question.step, {})[question.id, question.series] = answer.value

    def latest(self, question: Question) -> Answer | None:
        """The answer to a question, or the last one that has replaced it."""
        found = None
        while answer := self._answers.get(question_key(question)):
            found, question = answer, replace(question, revision=question.revision + 1)
        return found

    def oldest_first(self) -> tuple[Answer, ...]:
        return tuple(self._answers.values())

    def of_step(self, step: str, series: str) -> Sequence[Answer]:
        """Oldest first."""
        return self._by_step.get((step, series), ())

    def replaceable(self, records: Iterable[StepRecord]) -> list[Question]:
        """What a failed step was last asked under each id, ready for another answer. No approval is."""
        last = {}
        for record in records:
            if record.status == "failed" and record.answered:
                for answer in self.of_step(record.label, record.series):
                    if answer.question.call is None:
                        last[record.label, answer.question.id] = answer.question
        return [replace(question, revision=question.revision + 1) for question in last.values()]

    def refusals(self, step: str) -> list[tuple[str, str]]:
        """The id and the series of each question of a step that was last answered no, whatever its words."""
        return [asked for asked, value in self._latest.get(step, {}).items() if value is False]

    def __getitem__(self, key: str) -> bool | str:
        return self._answers[key].value

    def __iter__(self) -> Iterator[str]:
        return iter(self._answers)

    def __len__(self) -> int:
        return len(self._answers)


def names_of(questions: Sequence[Question]) -> list[str]:
    """What an answer calls each question: the shortest of its names that no other has."""
    every = [_names(question) for question in questions]
    uses = Counter(name for names in every for name in names)
    return [next((name for name in names if uses[name] == 1), names[-1]) for names in every]


def _names(question: Question) -> tuple[str, str, str]:
    """Steps may share an id, and one step may ask several things at once under it."""
    with_step = f"{question.step}:{question.id}"
    return question.id, with_step, f"{with_step}:{question_key(question)[:8]}"


def match_questions(
    questions: Sequence[Question], names: Iterable[str], replaceable: Sequence[Question] = ()
) -> list[Question]:
    """The question that each name means. One name never means two, and an open one comes first."""
    by_name = _by_name(replaceable) | _by_name(questions)
    matched = []
    for name in names:
        meant = by_name.get(name, [])
        if len(meant) != 1:
            raise _no_single_question(name, meant, [*questions, *replaceable])
        matched.append(meant[0])
    return matched


def _by_name(questions: Sequence[Question]) -> dict[str, list[Question]]:
    by_name = defaultdict(list)
    for question in questions:
        for name in _names(question):
            by_name[name].append(question)
    return by_name


def _no_single_question(name: str, meant: list[Question], questions: Sequence[Question]) -> InvalidInputError:
    if not meant:
        problem = f"The run is not waiting for {name!r}."
    elif len({question.step for question in meant}) > 1:
        problem = f"Several steps ask {name!r}."
    else:
        problem = f"Several questions have the id {name!r}."
    if not questions:
        return InvalidInputError(f"{problem} It asks nothing. If it is unfinished, `resume` continues it.")
    return InvalidInputError(f"{problem} Answer one of: {', '.join(names_of(meant or questions))}.")


def checked_answer(question: Question, value: object) -> bool | str:
    if question.kind == "json":
        return checked_json(question, value)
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
