"""A tape under any sequence of operations agrees with a plain list."""

import os
import shutil
import tempfile

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import tapehead

KINDS = ["event", "a", "ünï", "k" * 255]
payloads = st.binary(max_size=40) | st.builds(bytes.__mul__, st.binary(max_size=9), st.integers(0, 4000))
items = st.tuples(payloads, st.sampled_from(KINDS), st.integers(-5, 40).map(float))
options = st.fixed_dictionaries(
    {
        "durability": st.sampled_from(["buffered", "flush", "sync"]),
        "compression": st.sampled_from(["zstd", None]),
        "segment_size": st.sampled_from([1, 200, 3000, 60_000]),
    }
)
bounds = st.none() | st.integers(-30, 60)


def plain(frames):
    return [(frame.data, frame.kind, frame.time) for frame in frames]


class TapeAndList(RuleBasedStateMachine):
    @initialize(options=options)
    def create(self, options):
        self.folder = tempfile.mkdtemp()
        self.path = os.path.join(self.folder, "t.tape")
        self.tape = tapehead.open(self.path, "x", **options)
        self.model = []
        self.batches = []
        self.bytes_before = b""

    def teardown(self):
        if hasattr(self, "tape"):
            self.tape.close()
            shutil.rmtree(self.folder)

    @rule(item=items)
    def append(self, item):
        assert self.tape.append(item[0], kind=item[1], time=item[2]) == len(self.model)
        self.model.append(item)

    @rule(many=st.lists(payloads, max_size=12))
    def extend(self, many):
        count = len(self.model)
        assert self.tape.extend(iter(many), time=7) == range(count, count + len(many))
        self.model += [(data, "event", 7.0) for data in many]

    @rule(many=st.lists(items, max_size=5))
    def batch(self, many):
        with self.tape.batch() as batch:
            for data, kind, time in many:
                batch.append(data, kind=kind, time=time)
        assert batch.seqs == range(len(self.model), len(self.model) + len(many))
        self.model += many
        self.batches.append(batch.seqs)

    @rule()
    def flush(self):
        self.tape.flush()
        with tapehead.open(self.path) as reader:
            assert plain(reader[:]) == self.model

    @rule()
    def sync(self):
        self.tape.sync()
        assert self.tape.synced == len(self.model)

    @rule(options=options)
    def reopen(self, options):
        self.tape.close()
        report = tapehead.verify(self.path)
        assert (report.status, report.frames, report.closed) == ("intact", len(self.model), True)
        self.tape = tapehead.open(self.path, "a", **options)
        assert not self.tape.repaired

    @rule(options=options, share=st.floats(0, 1))
    def cut(self, options, share):
        """Lose some of what was not synced."""
        self.tape.flush()
        synced, synced_bytes, size = self.tape.synced, self.tape.synced_bytes, self.tape.size
        self.tape.close()
        os.truncate(self.path, synced_bytes + int((size - synced_bytes) * share))
        self.bytes_before = self.read_file()
        report = tapehead.verify(self.path)
        assert report.status != "damaged"
        assert synced <= report.frames <= len(self.model)
        assert not any(seqs.start < report.frames < seqs.stop for seqs in self.batches)
        del self.model[report.frames :]
        self.batches = [seqs for seqs in self.batches if seqs.stop <= report.frames]
        self.tape = tapehead.open(self.path, "a", **options)
        assert self.tape.repaired == (report.status == "torn")
        if self.tape.repaired:
            assert self.tape[-1].kind == "tape.repair"
            self.model += plain(self.tape[-1:])

    @rule(
        start=bounds,
        stop=bounds,
        kinds=st.none() | st.lists(st.sampled_from([*KINDS, "tape.repair"]), max_size=2),
        since=bounds,
        until=bounds,
        reverse=st.booleans(),
    )
    def read(self, start, stop, kinds, since, until, reverse):
        expected = [
            (seq, (data, kind, time))
            for seq, (data, kind, time) in list(enumerate(self.model))[start:stop]
            if (kind != "tape.repair" if kinds is None else kind in kinds)
            and (since is None or time >= since)
            and (until is None or time < until)
        ][:: -1 if reverse else 1]
        arguments = (start or 0, stop, kinds, since, until, reverse)
        self.tape.flush()
        with tapehead.open(self.path) as reader:
            for tape in (self.tape, reader):
                frames = list(tape.replay(*arguments))
                assert list(zip([frame.seq for frame in frames], plain(frames), strict=True)) == expected
                assert list(tape.payloads(*arguments)) == [item[0] for _, item in expected]
                assert [tape[frame.seq] for frame in frames] == frames

    @invariant()
    def only_grows(self):
        assert len(self.tape) == len(self.model)
        now = self.read_file()
        assert now.startswith(self.bytes_before)
        self.bytes_before = now

    def read_file(self):
        with open(self.path, "rb") as file:
            return file.read()


TestTapeAndList = TapeAndList.TestCase
TestTapeAndList.settings = settings(stateful_step_count=40)
