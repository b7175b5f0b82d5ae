import bz2
import gzip
import lzma

import pytest

from fairseq_captrans.corpus.lines import read_aligned, read_lines
from fairseq_captrans.errors import UserError
from tests.helpers import write_lines

TEXT = "Ein Bär\n\n狗\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.rstrip().encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        *(module.compress(TEXT.encode(), **({"mtime": 0} if module is gzip else {})) for module in (gzip, bz2, lzma)),
    ],
    ids=["utf-8", "no final newline", "BOM", "utf-16", "utf-32", "CRLF", "CR", "gzip", "bzip2", "xz"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    assert list(read_lines(tmp_path / "text")) == ["Ein Bär", "", "狗"]


def test_only_a_line_feed_ends_a_line(tmp_path):
    odd = "a\rb\x0bc\x0cd\x1ce\x85f\u2028g\u2029h"
    assert list(read_lines(write_lines(tmp_path / "text", odd, "next"))) == [odd, "next"]


def test_another_encoding_is_refused_at_its_line(tmp_path):
    (tmp_path / "text").write_bytes("Hund\nBär\n".encode("cp1252"))
    with pytest.raises(UserError, match="line 2: this is not UTF-8"):
        list(read_lines(tmp_path / "text"))


def test_a_cut_off_archive_is_refused(tmp_path):
    (tmp_path / "text.gz").write_bytes(gzip.compress(TEXT.encode() * 100)[:-10])
    with pytest.raises(UserError, match="cannot read this file"):
        list(read_lines(tmp_path / "text.gz"))


def test_blank_lines_at_the_end_do_not_make_files_unequal(tmp_path):
    files = [write_lines(tmp_path / "a", "one", "", " "), write_lines(tmp_path / "b", "eins")]
    assert list(read_aligned(files)) == [(1, ("one", "eins"))]
