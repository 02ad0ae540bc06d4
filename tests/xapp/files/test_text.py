import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xapp.errors import InputError
from xapp.files.text import read_json_object, read_text


def test_size_limit_counts_the_bytes_after_decompression(tmp_path):
    path = tmp_path / "large.gz"
    path.write_bytes(gzip.compress(b"a" * 100_001))
    assert len(read_text(path, 100_001)) == 100_001
    with pytest.raises(InputError, match="limit of 100,000 bytes"):
        read_text(path, 100_000)


def test_syntax_error_names_a_no_break_space(tmp_path):
    path = tmp_path / "settings.json"
    path.write_text('{\n"method":\xa0"hold"}', encoding="utf-8")
    with pytest.raises(InputError, match=r"line 2 has a special space, U\+00A0"):
        read_json_object(path)


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_text_is_never_decoded_as_another_encoding(tmp_path_factory, text, encoding):
    path = tmp_path_factory.getbasetemp() / "text.txt"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text
