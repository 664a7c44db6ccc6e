"""The engine with one rule of recovery taken out, to show that the simulation notices.

The reference reader is left out here: each mutant must break a promise, and not merely differ from it.
"""

import contextlib
import traceback
from unittest import mock

from msgspec.structs import replace

from tapehead import Damage
from tapehead.engine import (
    bookmark,
    claim,
    disk,
    headers,
    healing,
    lookup,
    reader,
    recovery,
    tail,
    voids,
    watch,
    writer,
)
from tapehead.engine.healing import copies, parity, plan, survey
from tapehead.engine.scan import judge, parser
from tapehead.engine.scan.judge import Evidence, Verdict
from tapehead.format import label as labels
from tests.proof import simdisk
from tests.proof.history import History

_decide, _pass_fault, _settle = judge.decide, judge.pass_fault, recovery.settle


def search_without(clause):
    """The search for a clear header, written out plainly, less one clause."""

    def is_clear(later):
        r = later[0]
        if clause == "voucher" or (r.is_repair and clause != "repair is clear"):
            return True
        for h in later:
            if h.epoch != r.epoch and clause != "one epoch":
                return False
            if h.synced >= r.offset:
                return True
            if h.is_repair and clause != "no repair between":
                return False
        return clause == "end of file"

    def evidence(search, fault):
        file, salt, start = search._file, search._salt, fault + 1
        if clause == "byte by byte" and (bad := headers.at(file, salt, fault)):
            start = bad.end
        later = list(headers.forwards(file, salt, start, search._size))
        if clause == "bad body":
            whole = [h for h in later if parser.StrayParser(file, salt, h.offset, h.end).count_frames()]
            later = [h for h in later if not h.is_repair or h in whole]
        clear = next((h for i, h in enumerate(later) if is_clear(later[i:])), None)
        return Evidence(clear, max((h.synced for h in later), default=0))

    return mock.patch.object(judge.Search, "evidence", evidence)


def judging(rule):
    """`rule` gives the verdict, from the right one and the evidence."""
    return mock.patch.object(judge, "decide", lambda fault, found: rule(_decide(fault, found), found))


def swapping(right, wrong):
    return judging(lambda verdict, _: wrong if verdict is right else verdict)


def passing(rule):
    """`rule` gives a fault's outcome, from the right one, the fault and the epoch before it."""
    return mock.patch.object(judge, "pass_fault", lambda search, *given: rule(_pass_fault(search, *given), *given))


def _keeping_number(right, fault, _):
    """Where damage runs into a torn tail, the next header does not give the number."""
    if not right.torn:
        return right
    findings = [Damage(found.offset, found.end, range(fault.number, fault.number)) for found in right.findings[:1]]
    return replace(right, place=right.place._replace(number=fault.number), findings=findings)


def _keeping_epoch(right, _, epoch):
    return replace(right, epoch=epoch) if right.torn else right


def _all_torn(right, fault, epoch):
    """Damage is taken for a torn tail."""
    damaged = any(isinstance(found, Damage) for found in right.findings)
    return judge.Outcome(fault, epoch, True, []) if damaged else right


def _damage_alone(right, *_):
    return replace(right, findings=right.findings[:1])


def _any_seals(file, salt, offset, end):
    return (h for h in reversed(list(headers.forwards(file, salt, offset, end))) if h.type == 2)


def settling_without(target, name):
    def settle(file, label):
        with mock.patch.object(file if target is None else target, name, lambda *_: None):
            return _settle(file, label)

    return mock.patch.object(recovery, "settle", settle)


def _settle_once(file, label):
    with mock.patch.object(tail, "locate", return_value=tail.locate(file, label)):
        return _settle(file, label)


def _settle_warily(file, label):
    """The last chunk of a tape that was not closed is taken for torn."""
    found = _settle(file, label)
    if found.closed or not found.held or found.held.end != found.extent.size:
        return found
    return replace(found, extent=found.extent._replace(end=found.held.place, seal=found.held_seal))


def _sync_unless_opening(self):
    if hasattr(self, "opened"):
        writer.Appender.sync(self)


def _init(self, *args, _real=writer.Writer.__init__, **options):
    _real(self, *args, **options)
    self.opened = True


def _no_sync_after_repair():
    return mock.patch.multiple(writer.Writer, sync=_sync_unless_opening, __init__=_init, create=True)


def watching(rule):
    """`rule` stands in for the writer's check, and is given the right one too."""
    real = watch.Watch.__call__
    return mock.patch.object(watch.Watch, "__call__", lambda self, *given: rule(real, self, *given))


def _size_alone(_, self, *given):
    return self._file.size()


def _headers_alone(real, self, *given):
    real(self, *given)
    return self._file.attempted or self._file.size()


def _last_header_alone(real, self, offset, header, for_sync):
    self._earlier = offset, header
    return real(self, offset, header, for_sync)


def _label_in_place(path, meta, empty=None, real=claim.new):
    if not empty:
        return real(path, meta)
    label = labels.encode_label(disk.random_bytes(labels.ID_SIZE), disk.now(), {})
    while label:
        label = label[empty.write(label) :]
    empty.sync()
    empty.unlock()
    return claim.existing(path, 0)


def _close_at_once(self):
    self._raw.close()


def _never_stale(self, file, label, stamp, real=lookup.Lookup.__init__):
    real(self, file, label, mock.ANY)


def _key_of_numbers(event, identity, stamp):
    return repr((event.expand.__self__._salt, event.place.number, event.stop)).encode()


def returning(target, name, value):
    return lambda: mock.patch.object(target, name, lambda *_, **__: value)


def _same_size(file, label, frames, size, earlier, real=bookmark.holds):
    return size == earlier.size and real(file, label, frames, size, earlier)


def _long_enough(file, label, frames, size, earlier):
    return label.id == earlier.tape_id and frames >= earlier.frames


MUTANTS = {
    "search byte by byte, not by declared lengths": lambda: search_without("byte by byte"),
    "a repair is clear": lambda: search_without("repair is clear"),
    "a repair counts even if its body is bad": lambda: search_without("bad body"),
    "a clear header needs one that vouches for it": lambda: search_without("voucher"),
    "nothing vouches across a change of epoch": lambda: search_without("one epoch"),
    "the end of the file proves nothing": lambda: search_without("end of file"),
    "a torn repair advances the epoch": lambda: mock.patch.object(tail, "_epoch_after", lambda *given: given[-1]),
    "a void is no error": lambda: swapping(Verdict.VOID, Verdict.DAMAGE),
    "a void starts where its repair says": lambda: judging(
        lambda verdict, found: Verdict.VOID if found.clear and found.clear.is_repair else verdict
    ),
    "what nothing vouches for is torn": lambda: mock.patch.object(
        judge.Search,
        "evidence",
        lambda search, _, real=judge.Search.evidence: replace(real(search, _), synced=search._size),
    ),
    "damage is never voided": lambda: passing(_all_torn),
    "damage can run into a torn tail": lambda: swapping(Verdict.DAMAGE_THEN_TORN, Verdict.TORN),
    "the next header then gives the number": lambda: passing(_keeping_number),
    "the next header then gives the epoch": lambda: passing(_keeping_epoch),
    "open from a seal only if it is clear": lambda: mock.patch.object(headers, "clear_seals", _any_seals),
    "write under the lock": lambda: mock.patch.object(simdisk.File, "try_lock", lambda _: True),
    "sync before recovering": lambda: settling_without(None, "sync"),
    "sync the name before recovering": lambda: settling_without(disk, "sync_name"),
    "drop what is not vouched for from the cache": lambda: settling_without(None, "drop_cache"),
    "read it again": lambda: mock.patch.object(recovery, "settle", _settle_once),
    "append a repair": lambda: mock.patch.object(writer.Writer, "_append_repair", lambda *_: None, create=True),
    "repair only a torn tail": lambda: mock.patch.object(recovery, "settle", _settle_warily),
    "sync the repair before anything else": _no_sync_after_repair,
    "a writer checks its file's size": lambda: watching(_headers_alone),
    "a writer checks its last header": lambda: watching(_size_alone),
    "a writer checks the header of its last check": lambda: watching(_last_header_alone),
    "a sync checks the file's name": lambda: watching(lambda real, self, *given: real(self, *given[:2], False)),
    "displaced chunks are salvaged": returning(headers, "displacement", None),
    "a second tape is named": returning(voids, "other_tapes", []),
    "voiding whole frames gives a warning": returning(voids, "describe", ""),
    "damage can run into a void": lambda: passing(_damage_alone),
    "a void's frames are counted": returning(voids, "count_frames", 0),
    "more than an unfinished chunk may have held frames": returning(voids, "may_have_lost", False),
    "an unfinished chunk held none": returning(voids, "may_have_lost", True),
    "closing a file ends its read-ahead": lambda: mock.patch.object(disk.File, "close", _close_at_once),
    "closing a reader ends its followers": lambda: mock.patch.object(reader.Reader, "_until_closed", lambda _, f: f),
    "a lookup ends when its file changes": lambda: mock.patch.object(lookup.Lookup, "__init__", _never_stale),
    "the cache's key has the chunks' bytes": lambda: mock.patch.object(lookup, "_key", _key_of_numbers),
    "a tape takes an empty file's place whole": lambda: mock.patch.object(claim, "new", _label_in_place),
    "a bookmark notices other frames": lambda: mock.patch.object(bookmark, "holds", _long_enough),
    "a bookmark compares more than the last chunk": returning(bookmark, "_digest", 0),
    "a bookmark notices a void": returning(bookmark, "is_voided", False),
    "a bookmark holds on a tape that has grown": lambda: mock.patch.object(bookmark, "holds", _same_size),
}
# With a rule that the others imply, and with none: the stand-in search must itself be right.
HARMLESS = {
    "nothing vouches across a repair": lambda: search_without("no repair between"),
    "no rule": lambda: search_without(None),
}


def _voids_as_faults(self, *given, real=survey.Survey.__init__):
    real(self, *given)
    self.faults, self.voids = sorted(self.faults + self.voids), []
    self.is_outside_voids = lambda _: True
    self.parity = [h for h in headers.forwards(self.view, self.salt, 0, self.view.size()) if h.is_parity]


def _unchecked(file, salt, end, *given, real=healing.uncovered):
    start = min((offset for offset, _ in real(file, salt, end, *given)[1]), default=end)
    return file.read(start, end - start), [(start, end)]


@contextlib.contextmanager
def _unconfirmed():
    """Whatever the XOR gives for a bad block is written."""
    real = parity.Parity.confirms

    def confirms(self, start, block):
        return type(block) is Restored or real(self, start, block)

    class Restored(bytes):
        pass

    with (
        mock.patch.object(parity, "xor", lambda *given, real=parity.xor: Restored(real(*given))),
        mock.patch.object(parity.Parity, "confirms", confirms),
        mock.patch.object(plan.Plan, "result", lambda self: self._survey.view),
    ):
        yield


def _unsynced(self, locked, real=plan.Plan.restore):
    with mock.patch.object(simdisk.File, "sync", lambda _: None):
        return real(self, locked)


HEALING_MUTANTS = {
    "nothing is written into a void": lambda: mock.patch.object(survey.Survey, "__init__", _voids_as_faults),
    "a change of epoch betrays a void": returning(survey.Survey, "is_outside_voids", True),
    "parity is computed from checked bytes": lambda: mock.patch.object(healing, "uncovered", _unchecked),
    "a restored byte is confirmed": _unconfirmed,
    "parity restores a burst": returning(parity, "restore_blocks", None),
    "heal before voiding": returning(recovery, "heal_tail", 0),
    "sync what was healed": lambda: mock.patch.object(plan.Plan, "restore", _unsynced),
    "a copy gives what the tape confirms": returning(copies, "take_proven", None),
    "a copy must agree with the tape": returning(copies, "agree", True),
    "unproven frames are reported": returning(plan.Plan, "_frames_beyond", []),
}


def first_catch(mutant, seeds, sort=History):
    """The first seed whose history fails under the mutant, and the failure, or None."""
    for seed in seeds:
        with mutant():
            try:
                sort(seed, with_reference=False).run()
            except AssertionError as error:
                return seed, str(error).partition("\n")[0] or traceback.extract_tb(error.__traceback__)[-1].line
    return None
