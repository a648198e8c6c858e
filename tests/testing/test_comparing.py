from hypothesis import given, strategies as st

from prefect_agentcore._common import MASK
from prefect_agentcore._exports import difference, fits

texts = st.text("ab \n", max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers(2, 5) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
)


@given(values, values)
def test_without_a_mask_only_equal_values_fit_and_any_others_show_a_difference(recorded, today):
    assert fits(recorded, today) == (recorded == today) == (difference(recorded, today) == "")


@given(st.lists(st.tuples(texts, texts), max_size=4), texts)
def test_a_mask_fits_any_text_and_the_rest_must_be_there(pairs, end):
    recorded = "".join(text + MASK for text, _ in pairs) + end
    today = "".join(text + secret for text, secret in pairs) + end
    assert fits(recorded, today)
    assert not fits(recorded + "c", today)
    assert not fits("c" + recorded, today)
