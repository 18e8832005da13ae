"""Which bytes are text, and in which encoding. Audits replay this, so it must not drift."""

import random
import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillratchet.base.errors import Refusal
from skillratchet.base.text import decode
from skillratchet.skill.legacy_text import as_text, encoding_of

WESTERN = [
    "id,ok\nZoë,yes\n",
    "Øre,",
    "id;prix\na;12,50 €\n",
    "“Quoted” — and £5 at 20°C\n",
    "|---|---|\n| ½ | ** |\n{}[]<>~~^^\n",
    "a\x1b[31m red\x0c\x1a",
    "plain ASCII, and then, a long way in, " * 200 + "é",
]


@pytest.mark.parametrize("text", WESTERN, ids=range(len(WESTERN)))
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_text_comes_back_as_written_and_is_saved_as_it_was(text, encoding):
    data = text.encode(encoding)
    assert as_text(data) == text
    assert text.encode(encoding_of(data)) == data


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\ufeff")))
def test_any_utf8_or_marked_text_reads_however_messy(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        assert (encoding_of(text.encode(encoding)), as_text(text.encode(encoding))) == (
            encoding,
            text,
        )


def test_what_a_file_says_of_its_own_encoding_is_only_text():
    text = "# -*- coding: cp1252 -*-\nprint('Жук')\n"
    assert as_text(text.encode()) == text


NOT_TEXT = {
    "a picture": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(13),
    "compressed": zlib.compress(b"id,passed\n" * 500),
    "noise": random.Random(0).randbytes(600),
    "small numbers": struct.pack("<40h", *range(1, 41)),
    "a NUL": b"id,passed\na\0,1\n",
    "two bytes": b"a\0",
    "Japanese": "名前,合格\n太郎,はい\n".encode("shift_jis"),
    "Russian": "имя, итог, Иван, да".encode("cp1251"),
    "UTF-16 cut short": "id,passed\n".encode("utf-16")[:-1],
    "marked as UTF-8 and is not": b"\xef\xbb\xbfid,passed,note\na,1,caf\xe9 au lait\n",
}


@pytest.mark.parametrize("data", NOT_TEXT.values(), ids=NOT_TEXT)
def test_what_would_be_garbled_is_refused(data):
    assert as_text(data) is None
    with pytest.raises(Refusal, match=r"cases\.csv is not text in UTF-8.*Save it as UTF-8"):
        decode(data, "cases.csv", "invalid_report")


@pytest.mark.parametrize("word", ["é", "Zoë", "£5", "12,50 €", "“it\u2019s”", "Þórður"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
@pytest.mark.parametrize("form", ["id,ok\n{},1\n", "- input: {}\n  expected: ^\\d+$|<[*_]>\n"])
def test_a_short_input_reads_as_it_was_saved(form, encoding, word):
    text = form.format(word)
    assert decode(text.encode(encoding), "cases", "invalid_cases") == text


def test_a_dos_end_of_file_mark_is_dropped():
    assert decode(b"id,ok\na,1\n\x1a", "cases", "invalid_cases") == "id,ok\na,1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_colour_codes_are_text(encoding):
    text = "id,output\na,\x1b[31mrefusé\x1b[0m\n"
    assert decode(text.encode(encoding), "cases", "invalid_cases") == text
