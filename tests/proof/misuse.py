"""How a history ends: people and other programs do to its tape what no crash does."""

import contextlib
import warnings
from itertools import islice

import tapehead
from spec import reference_reader as reference
from tests.proof.reading import gather, plain

COPY, SALVAGED, SALVAGED_VOIDS = "/simulated/copy.tape", "/simulated/new.tape", "/simulated/new.voids.tape"
CHANGES = ("foreign append", "second tape", "truncation", "older version", "diverged copy", "same size", "renamed over")


def _open(path, **options):
    """A writer, and the messages of the warnings that opening it gave."""
    with warnings.catch_warnings(record=True, action="always", category=tapehead.VoidedFramesWarning) as caught:
        writer = tapehead.open(path, "a", **options)
    return writer, [str(each.message) for each in caught if each.category is tapehead.VoidedFramesWarning]


def _write_some(history):
    history.step(history.open, faulty=False)
    for _ in range(history.random.randint(1, 4)):
        calls = [history.append, history.append, history.extend, history.batch, history.sync]
        history.step(history.random.choice(calls), faulty=False)


def write_twins(history, end_alike=False):
    """Give the tape and a copy of it different frames of the same size. Leaves the tape's writer open.

    Returns the copy at the same size, the copy once it is closed, and the frames that the tape got.
    """
    random, frames = history.random, {}
    copy = history.disk.add(COPY, history.ledger.inode.cache)
    settings = history.options()
    (twin, _), (history.writer, _) = _open(COPY, **settings), _open(history.path, **settings)
    for count in range(random.randint(1, 6)):
        size = random.randint(8, 60)
        data = random.randbytes(size)
        frames[history.writer.append(data, time=count)] = count * 10**6, "event", data
        twin.append(random.randbytes(size), time=count)
        # A copy of the same size that has diverged only since the writer's last check goes unnoticed.
        call = "sync" if count == 0 and history.disk.check_interval else random.choice(["flush"] * 3 + ["sync"])
        for writer in (twin, history.writer):
            getattr(writer, call)()
    for writer in (twin, history.writer) if end_alike else ():
        frames[writer.append(b"alike", time=0)] = 0, "event", b"alike"
        writer.flush()
    same_size = bytes(copy.cache)
    twin.extend([b"more"] * random.randint(0, 3), time=0)
    twin.close()
    return same_size, bytes(copy.cache), frames


def change_under_a_writer(history):
    random, disk = history.random, history.disk
    _write_some(history)
    inode, older = history.ledger.inode, bytes(history.ledger.inode.cache)
    history.step(history.close, faulty=False)
    change = random.choice(CHANGES)
    same_size, diverged, acknowledged = write_twins(history, change != "same size" and random.random() < 0.5)
    history.bookmarks.check_and_add(inode)
    writer, size = history.writer, len(inode.cache)

    def append_foreign():
        foreign = random.choice([b"\n", random.randbytes(random.randint(1, 200)), inode.cache[-100:], bytes(41)])
        inode.fill(inode.cache + foreign)

    {
        "foreign append": append_foreign,
        "second tape": lambda: inode.fill(inode.cache + disk.foreign[: random.randint(200, 900)]),
        "truncation": lambda: inode.fill(inode.cache[: -random.choice([1, 41, random.randint(1, size)])]),
        "older version": lambda: inode.fill(older),
        "diverged copy": lambda: inode.fill(diverged),
        "same size": lambda: inode.fill(same_size),
        "renamed over": lambda: disk.add(history.path, diverged),
    }[change]()
    history.counts[change] += 1
    history.log(change, "at", size)
    _write_until_failure(history, writer, acknowledged, append_foreign if change == "foreign append" else None)
    history.die()
    disk.restart()
    if change in ("foreign append", "second tape"):
        _check_salvageable(history, acknowledged, [size] if change == "second tape" else [])
    if change != "truncation":  # that may leave no label
        history.bookmarks.check(disk.names[history.path])


def _write_until_failure(history, writer, acknowledged, again):
    random, synced, appended = history.random, writer.synced, {}
    with contextlib.suppress(tapehead.WriterFailedError):
        for _ in range(random.randint(0, 4)):
            ((time, kind, data),) = frames = history.new_frames(1)
            appended[writer.append(data, kind=kind, time=time / 1e6)] = frames[0]
            assert history.durability != "sync", "a frame was acknowledged as synced, in a changed file"
            if history.durability == "flush" or (random.random() < 0.5 and not writer.flush()):
                acknowledged.update(appended)
            if again and random.random() < 0.3:
                again()
        random.choice([writer.sync, writer.close])()
        raise AssertionError("a writer synced a changed file")
    assert writer.synced == synced and not writer.writing


def _check_salvageable(history, acknowledged, other_tapes):
    """Before and after the repair that closes the foreign bytes."""
    path = history.path
    salvaged = tapehead.salvage(path, SALVAGED)
    with tapehead.open(SALVAGED) as copy:
        assert acknowledged.items() <= gather(copy.replay)[0].items(), "salvage lacks an acknowledged frame"
    assert set(other_tapes) <= set(salvaged.other_tapes), "a second tape goes unmentioned"
    del history.disk.names[SALVAGED]
    writer, told = _open(path)
    writer.close()
    with tapehead.open(path) as tape:
        frames = gather(tape.replay)[0]
    if voided := [frame for number, frame in acknowledged.items() if frames.get(number) != frame]:
        assert told and tapehead.salvage(path, SALVAGED, voids=True).voided >= len(voided), "voided in silence"
        with tapehead.open(SALVAGED_VOIDS) as copy:
            assert set(voided) <= set(gather(copy.replay)[0].values()), "salvage lacks a voided frame"
        history.counts["displaced frames salvaged"] += len(voided)


def cut_and_rot(history):
    random = history.random
    _write_some(history)
    history.step(history.close, faulty=False)
    ledger, inode = history.ledger, history.ledger.inode
    history.bookmarks.check_and_add(inode)
    before, size = history.bookmarks.taken[-1].frames, len(inode.cache)
    end = max(ledger.origin, size - random.choice([1, 10, 41, 42, random.randint(1, 300), random.randint(1, size)]))
    inode.cut(end)
    history.counts["cut ends"] += 1
    history.log("cut at", end)
    for _ in range(random.randint(0, 2)):
        history.rot()
    report = tapehead.verify(history.path)
    with tapehead.open(history.path) as tape:
        frames, lost = gather(tape.replay)
    for number, frame in frames.items():
        assert before.get(number) == frame or ledger.allows(number, frame), f"frame {number} is wrong"
    missing = (ledger.promised() & before.keys()) - frames.keys() - lost
    assert all(number >= report.frames for number in missing), "a frame is neither given nor reported"
    # A tape that is cut just where a writer once closed it is an older version, and shows no sign.
    was_closed_here = any(c.header.end == end and c.header.type == reference.MARK for c in ledger.chunks)
    assert was_closed_here or not report.closed, "a cut tape reads as closed"
    history.bookmarks.check(inode)
    if report.torn and not report.healable:
        _check_voiding(history, report.torn, missing)


def _check_voiding(history, torn, missing):
    ledger, cache = history.ledger, history.ledger.inode.cache
    chunks = {c.header: c.data for c in ledger.chunks if c.header.offset >= torn.offset}
    whole = sum(h.count for h, data in chunks.items() if cache[h.offset : h.end] == data)
    assert torn.frames >= whole, f"{whole} whole frames are counted as {torn.frames}"
    # What the cut took is told by the torn tail itself. What rot took before it must be told by `may_have_lost`.
    rotten = [number for number in missing if ledger.homes[number].header.end <= torn.end]
    unfinished = any(
        h.end > torn.end and cache[torn.offset :] == data[: torn.end - h.offset] for h, data in chunks.items()
    )
    writer, told = _open(history.path)
    with writer:
        assert writer.repaired and not writer.was_closed
        suspect, void = writer.may_have_lost(writer[-1]), writer.voids()[-1]
    assert (void.offset, void.end, void.frames) == (torn.offset, torn.end, torn.frames), f"{torn} became {void}"
    # Rot that spares only the header of a long torn chunk leaves just what a crash in that chunk would.
    left = [c.header for c in ledger.surviving() if torn.offset <= c.header.offset < torn.end]
    disguised = len(left) == 1 and left[0].offset == torn.offset and left[0].end > torn.end
    assert suspect or not rotten or disguised, f"frames {rotten} were voided without a sign"
    assert not (suspect and unfinished), "an unfinished chunk passes for lost frames"
    if torn.frames:
        assert any(f"voided {torn.frames:,} whole frame" in message for message in told), "voided in silence"
        assert tapehead.verify(history.path).voided >= torn.frames
        history.counts["voids warned of"] += 1
    else:
        assert not told or void.other_tapes


def close_under_iterators(history):
    """The next file to be opened takes the descriptor: a copy in which other frames have the same places."""
    random = history.random
    _write_some(history)
    history.step(history.close, faulty=False)
    write_twins(history)
    history.writer.close()
    with tapehead.open(history.path) as tape:
        frames = gather(tape.replay)[0]
    with history.reading_ahead(), tapehead.open(history.path) as tape:
        options, start = {"internal": True, "on_damage": lambda _: None}, random.randrange(len(tape))
        follower = tape.follow(start, idle_timeout=0, **options)
        iterators = [follower, tape.replay(start, **options), tape.replay(reverse=random.random() < 0.3, **options)]
        given = [frame for each in iterators for frame in islice(each, random.randint(0, len(frames)))]
        tape.close()
        with tapehead.open(COPY):
            for each in iterators:
                try:
                    for frame in each:
                        assert each is not follower, "a follower went on after its reader was closed"
                        given.append(frame)
                except ValueError as error:
                    assert each is not follower and "is closed" in str(error), error
    for frame in given:
        # Reverse replay may reach a right frame that reading from the front calls lost.
        right = frames.get(frame.seq) == plain(frame) or history.ledger.allows(frame.seq, plain(frame))
        assert right, "a closed reader gave another file's frame"
    history.counts["closed readers"] += 1


ENDINGS = [change_under_a_writer, change_under_a_writer, cut_and_rot, cut_and_rot, close_under_iterators]
