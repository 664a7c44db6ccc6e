"""The record of release 1 is itself unchanged, so that a rename across the repository cannot rewrite it unnoticed."""

import hashlib

import pytest

from tests.release1.support import HERE

# The length that was recorded, and the start of those bytes' SHA-256. What is added after them is free.
RECORD = {
    "api.txt": (10_918, "2d04ddda91ebcf07"),
    "commands.txt": (20_205, "55ed3015a1205ac8"),
    "answers.json": (47_269, "ba2305c8b27b479e"),
    "manual": (21_295, "2136c2ffe7a04538"),
    "store": (117_214, "525d9ba4c66a030d"),
}


@pytest.mark.parametrize("name", RECORD)
def test_the_record_has_only_grown(name):
    path, (length, digest) = HERE / name, RECORD[name]
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    data = b"".join(file.read_bytes() for file in files if "__pycache__" not in file.parts)
    assert hashlib.sha256(data[:length]).hexdigest()[:16] == digest
