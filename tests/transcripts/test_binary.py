"""A file that is not text is refused as what it is."""

import bz2
import gzip
import io
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import pytest

from tapehead.transcripts import SourceError

LINE = b'{"type": "response_item", "payload": {"type": "message", "role": "user", "content": "hi"}}\n'


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE items AS SELECT ? AS line", [LINE.decode()])
        return connection.serialize()


def tar():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("run.jsonl")
        member.size = len(LINE)
        archive.addfile(member, io.BytesIO(LINE))
    return file.getvalue()


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("run.jsonl", LINE)
    return file.getvalue()


def parquet():
    pa, file = pytest.importorskip("pyarrow"), io.BytesIO()
    pytest.importorskip("pyarrow.parquet").write_table(pa.table({"line": [LINE]}), file)
    return file.getvalue()


FILES = {
    "a SQLite database": database,
    "a tar file": tar,
    "a zip file": zipped,
    "a Parquet file": parquet,
    "a bzip2 file": lambda: bz2.compress(LINE, 1),
    "a Python pickle": lambda: pickle.dumps([LINE]),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("what", FILES)
def test_it_is_named_and_no_tape_is_made(desk, what, pack):
    with pytest.raises(SourceError, match=f"is {what}"):
        desk.load(pack(FILES[what]()))
    assert not desk.tape.exists()


@pytest.mark.parametrize("start", [b"PAR1 is a name\n", b"SQLite format 3 is a header\n", b"\0" * 600, b"BZh9\n"])
def test_text_that_only_starts_alike_is_kept(desk, start):
    desk.load(start + LINE)
    assert desk.export() == start + LINE
