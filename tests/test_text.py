import pytest

from prefect_agentcore._common._text import decode_text
from prefect_agentcore.errors import InvalidInputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_text_reads_the_same_however_it_was_saved(encoding):
    assert decode_text("é: 1\r\nb\r".encode(encoding), "file") == "é: 1\nb\n"


@pytest.mark.parametrize(("encoding", "cause"), [("latin-1", "line 2.*not UTF-8"), ("utf-16-le", "UTF-16")])
def test_other_encodings_are_refused_with_the_cause(encoding, cause):
    with pytest.raises(InvalidInputError, match=cause):
        decode_text("a\né".encode(encoding), "file")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_text_is_read_in_either_byte_order_but_only_with_a_mark(encoding):
    for text in ("a", "a: 1\n", "Я\n"):
        assert decode_text(f"\ufeff{text}".encode(encoding), "file") == text
        with pytest.raises(InvalidInputError, match="file, line 1: .* without a byte order mark"):
            decode_text(text.encode(encoding), "file")


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b"a\rb\r\xff", "UTF-8"),
        ("a\nb\n".encode("utf-8-sig") + b"\xff", "UTF-8"),
        ("Ċ\r\nb\r\nc".encode("utf-16")[:-1], "UTF-16"),
        ("\ufeffĊ\nb\nc".encode("utf-32-be")[:-1], "UTF-32"),
    ],
)
def test_damaged_text_is_refused_with_its_line_and_encoding(data, name):
    with pytest.raises(InvalidInputError, match=f"file, line 3: this is not {name}\\."):
        decode_text(data, "file")


def test_empty_text_and_a_zero_inside_text_are_kept():
    assert decode_text(b"", "file") == ""
    assert decode_text(b"split('\0')", "file") == "split('\0')"
