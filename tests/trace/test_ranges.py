from prefect_agentcore.trace import CommitRange, CommitRangeIndex


def test_ranges_come_outer_first_and_an_end_of_zero_is_closed():
    index = CommitRangeIndex()
    index.close(index.open("inner", 0), 0)
    index.open("outer", 0)
    assert index.enclosing(0) == [CommitRange("outer", 0), CommitRange("inner", 0, 0)]
    assert index.enclosing(1) == [CommitRange("outer", 0)]


def test_a_token_is_void_on_another_index_and_after_clear():
    index = CommitRangeIndex()
    stale, foreign = index.open("old", 0), CommitRangeIndex().open("other", 0)
    index.clear()
    index.open("new", 0)
    for token in (stale, foreign, None):
        index.close(token, 1)
    assert (len(index), index.enclosing(5)) == (1, [CommitRange("new", 0)])
