"""Wrote the tapes in spec/golden/sessions. They are format version 1: add to them, and never write one again.

python -m tests.session.golden FOLDER writes those that the folder lacks.
"""

import json
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

from tapehead.session import Session, run
from tests.session.speak import DIALECTS, assistant, result, user


def record(path, dialect):
    """Every kind of frame, and every field of each."""
    with Session(path, dialect=dialect) as s:
        s.add({"role": "system", "content": "Be brief."}, meta={"from": "a message"})
        s.configure(tools=[{"name": "work"}])
        s.add(user("Do three things. ışık \ud83d"))
        s.add(assistant(dialect, "On it.", ["a", "b", "c"], "plan"), defer=["c"], meta={"usage": {"tokens": 7}})
        s.dispatch("a")
        failed = s.result("a", "It broke, at length.", error=True)
        s.dispatch("b")
    with Session(path) as s:
        s.replace(failed, result(dialect, "a", "It broke."))
        run(s, None, {}, lambda call: False, max_steps=0)
        with suppress(ConnectionError), s.streaming():
            raise ConnectionError("reset")
        s.add(result(dialect, "nobody", "A result without a call."))
        s.replace(failed, None)
        twins = s.add(assistant(dialect, None, ["a", "a"]))
        s.dispatch("a")
        s.result("a", "The first twin.")
        s.rewind(twins)
        s.mend()
        s.compact(user("Three things were tried."), s.add(user("And now?")))
        s.defer(next(call for call in s.calls() if call.state == "not_run"))
        s.configure(system=None)
        s.compact(user("One call waits."), s.add(user("Go on.")))


def record_late(path):
    """Calls that share a dispatch, a response that the user spoke before, and a fork that frees calls."""
    with tempfile.TemporaryDirectory() as folder, Session(Path(folder, "parent.tape"), "responses") as s:
        s.add(user("Delete them."))
        with s.streaming() as out:
            s.add(user("Only the old ones."))
            out.commit(assistant(s.dialect, "Deleting all.", ["a"], "plan"))
        s.add(assistant(s.dialect, "Only the old ones, then.", ["b", "c"]))
        s.dispatch("b", "c")
        s.abandon("b")
        s.fork(path, rerun=True)


def context(s, at):
    fields = asdict(s.context(at=at))
    assert (fields.pop("container"), fields.pop("left_out")) == (None, {})
    return fields


def read(path):
    """What any reader must make of a tape."""
    with Session(path, readonly=True) as s:
        frames = [{"seq": f.seq, "kind": f.kind, "data": f.json(), "context": context(s, f.seq)} for f in s.tape]
        return {"frames": frames, "calls": [asdict(call) for call in s.calls()], "cuts": s.cuts()}


if __name__ == "__main__":
    for name, write in ({each: partial(record, dialect=each) for each in DIALECTS} | {"late": record_late}).items():
        if not (path := Path(sys.argv[1]) / f"{name}.tape").exists():
            write(path)
            expected = read(path)
            frames = ",\n".join(map(json.dumps, expected.pop("frames")))
            path.with_suffix(".json").write_text(f'{{"frames": [\n{frames}\n],\n{json.dumps(expected)[1:]}\n')
