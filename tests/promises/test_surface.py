from tests.promises.surface import RELEASED, surface


def test_the_public_surface_is_what_was_released_and_nothing_unlisted():
    released, current = set(RELEASED.read_text().splitlines()), surface()
    assert sorted(released - current) == [], "Programs written against a release would break."
    assert sorted(current - released) == [], (
        "New and public for ever? Run `python -m tests.promises.surface`."
    )
