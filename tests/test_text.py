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
