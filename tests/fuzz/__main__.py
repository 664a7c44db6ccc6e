"""python -m tests.fuzz TARGET [libFuzzer's options] CORPUS: runs a Python target under atheris. See run.sh."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tapehead"]):
    from tests.fuzz import sanitized
    from tests.fuzz.seeds import seeds
    from tests.fuzz.targets import TARGETS

name, *arguments = sys.argv[1:]
sanitized.check_loaded()
if (corpus := Path(arguments[-1])).is_dir():
    for number, seed in enumerate(seeds(name)):
        (corpus / f"seed-{number}").write_bytes(seed)
atheris.Setup([name, *arguments], TARGETS[name])
atheris.Fuzz()
