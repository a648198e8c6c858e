import json
import random

from hypothesis import given, settings, strategies as st

from prefect_agentcore.trace import ABSENT, CommitLog, CommitRangeIndex, apply_bundle
from tests.trace.logs import SEPARATOR, canonical

NAMES = ["a", "b", "0", "1"]
SCALARS = [None, True, False, 0, 1, 1.0, "", "a"]
VERBS = ["set", "merge", "merge", "append", "append", "append", "merge", "delete"]


def random_value(pick, depth):
    shape = pick.random()
    if depth == 0 or shape < 0.2:
        return pick.choice(SCALARS)
    if shape < 0.6:
        return [random_value(pick, depth - 1) for _ in range(pick.randrange(3))]
    return {name: random_value(pick, depth - 1) for name in pick.sample(NAMES, pick.randrange(5))}


def random_key(pick):
    return [pick.choice("ab"), *pick.choices(NAMES, k=pick.choice([0, 1, 1, 2]))]


def random_log(seed, commits, *, resets=True):
    """Few names, so that rows meet. Without resets, folds run long enough to begin from kept values."""
    pick = random.Random(seed)
    bundles = []
    for number in range(commits):
        rows = [
            {
                "path": SEPARATOR.join(random_key(pick)),
                "verb": pick.choice(VERBS),
                "readKeys": [pick.choice("ab")],
            }
            for _ in range(pick.randrange(4))
        ]
        rows = [r for r in rows if resets or len(r["path"]) > 1 or r["verb"] in ("merge", "append")]
        payloads = {tree: {root: random_value(pick, 3) for root in "ab"} for tree in ("overwrite", "updates")}
        bundles.append({"runtimeStageId": f"s{number}", "trace": rows, **payloads})
    return bundles, pick


logs = st.builds(random_log, st.integers(), st.integers(0, 8)) | st.builds(
    random_log, st.integers(), st.just(120), resets=st.just(False)
)


def states(bundles):
    """The state before the first commit and after each, from one whole copy to the next."""
    found = [{}]
    for bundle in bundles:
        found.append(apply_bundle(found[-1], bundle))
    return found


def read(value, key):
    for segment in key:
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(segment, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def scribble(value):
    if isinstance(value, (dict, list)):
        for child in value.values() if isinstance(value, dict) else value:
            scribble(child)
        value.clear()


@given(logs)
def test_the_disciplines_agree_with_each_other_and_with_the_log(generated):
    bundles, _ = generated
    expected = [canonical(state) for state in states(bundles)]
    for discipline in ("path_copy", "by_reference"):
        generations = [{}]
        for bundle in bundles:
            generations.append(apply_bundle(generations[-1], bundle, discipline=discipline))
        assert [canonical(state) for state in generations] == expected
    assert canonical(CommitLog(bundles).state_at().state) == expected[-1]


@given(logs)
def test_the_value_at_a_key_is_the_full_fold_read_there(generated):
    bundles, pick = generated
    log, expected = CommitLog(bundles), states(bundles)
    for _ in range(30):
        key, at = random_key(pick), pick.randint(-1, len(bundles) - 1)
        assert canonical(log.value_at(key, at)) == canonical(read(expected[at + 1], key))


@given(logs)
def test_births_line_up_with_the_list(generated):
    bundles, pick = generated
    log = CommitLog(bundles)
    for _ in range(10):
        key, at = random_key(pick), pick.randint(-1, len(bundles))
        value, provenance = log.value_at(key, at), log.provenance(key, at)
        if isinstance(value, list):
            assert provenance.length == len(value)
            assert canonical([[b.index, b.value] for b in provenance.births]) == canonical(
                list(enumerate(value))
            )
        else:
            assert provenance.missing


@given(logs)
def test_the_last_writer_is_the_one_that_the_writer_rule_names(generated):
    bundles, pick = generated
    log, folded = CommitLog(bundles), states(bundles)
    key, before = random_key(pick), pick.randint(0, len(bundles))

    def writes(commit):
        paths = [row["path"].split(SEPARATOR) for row in bundles[commit]["trace"]]
        changed = canonical(read(folded[commit], key)) != canonical(read(folded[commit + 1], key))
        return any(path[: len(key)] == key or (key[: len(path)] == path and changed) for path in paths)

    root = log.slice_backward(key, before).root
    assert (root and root.commit_idx) == max(filter(writes, range(before)), default=None)


@settings(max_examples=40)
@given(logs)
def test_no_question_and_no_change_to_an_answer_changes_the_inputs(generated):
    bundles, pick = generated
    initial = {"a": random_value(pick, 3), "untouched": [[1]]}
    pristine = json.dumps([bundles, initial])
    log = CommitLog(bundles, initial, lambda execution: ["a"])
    final = canonical(log.state_at().state)
    for key in (random_key(pick) for _ in range(3)):
        scribble(log.value_at(key))
        scribble([birth.value for birth in log.provenance(key).births])
        scribble([log.slice_forward(key).writer, log.slice_backward(key).writer])
    scribble([log.state_at().state, log.state_at(-1).state, log.to_snapshot()])
    scribble([apply_bundle(initial, bundle) for bundle in bundles])
    assert json.dumps([bundles, initial]) == pristine
    assert canonical(log.state_at().state) == final


@settings(max_examples=25)
@given(st.integers())
def test_a_range_index_agrees_with_a_scan_while_it_changes(seed):
    pick, index, ranges, tokens = random.Random(seed), CommitRangeIndex(), [], []
    for label in range(200):
        ranges.append([label, pick.randrange(100), None])
        tokens.append(index.open(label, ranges[-1][1]))
        closing = pick.choice([label, label, pick.randint(0, label)])
        end = ranges[closing][1] + pick.randrange(-2, 10)
        index.close(tokens[closing], end)
        if ranges[closing][2] is None:
            ranges[closing][2] = end
        a, b = pick.randrange(100), pick.randrange(100)
        expected = [r for r in ranges if r[1] <= b and (r[2] is None or r[2] >= a)]
        expected.sort(key=lambda r: (r[1], r[2] is not None, -(r[2] or 0)))
        assert [[r.label, r.start_idx, r.end_idx] for r in index.overlapping(a, b)] == expected
