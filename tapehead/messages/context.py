"""The live context: what a tape's events add up to, and the request that it makes. No I/O."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress, dropwhile, islice
from typing import Any

from msgspec.structs import replace

from tapehead._native import unshare_json
from tapehead.format import SCRUB_MARKER
from tapehead.messages import events as ev
from tapehead.messages.calls import PENDING, Call, CallTable, ToolCall
from tapehead.messages.dialects import DIALECTS, ContextMessage, Dialect, Draft, Found, Malformed
from tapehead.messages.events import Ending, Event, Json
from tapehead.messages.translation import Translation
from tapehead.messages.values import clean, json_text


@dataclass(frozen=True, slots=True)
class Context:
    """A request that the provider accepts. It is the caller's own copy."""

    system: Any  # text, the provider's blocks, or None
    tools: list[Json]
    messages: list[Json]
    seqs: list[int | None]  # each message's first frame; None for a stand-in
    pending: list[Call]  # still requested, deferred or dispatched
    dialect: str | None
    container: str | None = None  # the id of Anthropic's container, while code in it waits
    left_out: dict[str, int] = field(default_factory=dict)  # what a translation could not carry, counted by type


def parse(dialect: str, message: Any) -> Found | None:
    """The calls and results of a stored message, or None if it is of no use to its dialect."""
    try:
        return DIALECTS[dialect].parse(message) if type(message) is dict and dialect in DIALECTS else None
    except Malformed:
        return None


class Conversation:
    """The messages, settings and calls that are in force after the events that it has been given."""

    def __init__(self) -> None:
        self.dialect: str | None = None
        self.settings: dict[str, tuple[int, Any]] = {}  # `system` and `tools`, each with its frame
        self.summary: list[ContextMessage] = []  # shown before the entries, although its frame is later
        self.entries: list[ContextMessage] = []
        self.replacements: dict[int, Json] = {}
        self.calls = CallTable()
        self._replaced_at: dict[int, int] = {}  # for a frame, the last one that replaced it or brought it back
        self._compacted_at = -1
        self._marked = False  # see Draft.marked
        self._response: str | None = None  # the id of the response that the last message was a part of
        self._encodable = True  # no entry has a lone surrogate
        # The events so far, so that going back to a frame from `_floor` on needs no reading of the tape.
        self._log: list[Event] = []
        self._log_seqs: list[int] = []  # each one's frame; a pair for each would keep the garbage collector busy
        self._floor = 0
        self._has_lost = False  # spares most contexts a pass over the log

    def setting(self, name: str) -> Any:
        return self.settings[name][1] if name in self.settings else None

    def apply(self, seq: int, event: Event) -> None:
        """Take in one event. A Rewind undoes nothing here, since the caller leaves out the frames that it undid."""
        if isinstance(event, ev.Message):
            self.add(seq, event)
            return
        if isinstance(event, ev.Change):
            self.calls.change(event.state, event.calls, seq)
        elif isinstance(event, ev.Configure):
            self.dialect = self.dialect or event.dialect
            self.settings.update({name: (seq, value) for name, value in event.settings.items()})
            self._marked |= SCRUB_MARKER in json_text(event.settings)
        elif isinstance(event, ev.Compaction):
            self._compact(seq, event)
        elif isinstance(event, ev.Restart):
            self.dialect, self.settings = event.dialect, {}
            self._keep(None)
            self._shorten_log(seq, seq, ())
        elif isinstance(event, ev.Replace):
            self._replaced_at[event.target] = seq
            self._marked |= SCRUB_MARKER in json_text(event.message)
            if event.message is None:
                self.replacements.pop(event.target, None)
            else:
                self.replacements[event.target] = event.message
        elif isinstance(event, ev.Rewind):
            self.dialect = self.dialect or event.dialect
        elif isinstance(event, ev.Lost):
            self.calls.distrust(seq)
            self._has_lost = self._marked = True
        self._log.append(event)
        self._log_seqs.append(seq)

    def add(self, seq: int, event: ev.Message, found: Found | None = None) -> None:
        """Take in a message. `found` is what its dialect finds in it, where that is known already."""
        self._log.append(event)
        self._log_seqs.append(seq)
        if event.unsent:
            return
        if event.dialect != self.dialect:
            if self.dialect is not None or (found or parse(event.dialect, event.message)) is None:
                return
            self.dialect = event.dialect
        if found is None:
            try:  # not through parse(), since this runs for every message at each opening
                found = DIALECTS[event.dialect].parse(event.message)
            except (Malformed, KeyError):
                return
        if not event.encodable:
            self._encodable = False
        if event.marks or not event.unmarked:
            self._marked = True
        calls, results = found
        if calls:
            self.calls.note_calls(seq, event, calls)
        joined = event.joined
        if results:
            self.calls.note_results(seq, event, results)
        elif event.response is not None or self._response is not None:
            joined = joined or event.response == self._response
            self._response = event.response
        entry = ContextMessage(seq, event.message, calls, results, joined, event)
        if event.after is None:
            self.entries.append(entry)
        else:
            self._put_before_unseen(entry, event.after, DIALECTS[event.dialect])
        if event.meta is not None and (calls or joined) and not event.imported:
            self._withhold_unless_whole(entry, event.meta)

    def _withhold_unless_whole(self, last: ContextMessage, meta: Json) -> None:
        """If the stop reason says that a response was not whole, keep its calls from running.

        Release 1 stored the stop reason, but marked no frame `withheld`.
        """
        if not DIALECTS[last.event.dialect].stops_calls(last.message, meta):
            return
        for entry in dropwhile(lambda entry: entry is not last, reversed(self.entries)):
            for call in entry.calls:
                call.withheld = True
            if not entry.joined:
                break

    def _put_before_unseen(self, response: ContextMessage, after: int, dialect: Dialect) -> None:
        """A response goes before what was said to the model while it was on its way."""
        index = len(self.entries)
        while index and (entry := self.entries[index - 1]).seq > after:
            if entry.joined or dialect.role(entry.message) == "assistant":
                break
            index -= 1
        self.entries.insert(index, response)

    def _compact(self, seq: int, event: ev.Compaction) -> None:
        self.dialect = self.dialect or event.dialect
        self._keep(event.keep_from)
        self._compacted_at = seq
        for message in event.messages:
            if event.keep_from is None:
                self.apply(seq, ev.Message(event.dialect, message))
            elif (found := parse(self.dialect, message)) is not None and not any(found):
                self.summary.append(ContextMessage(seq, message))
                self._marked |= SCRUB_MARKER in json_text(message)
        self._shorten_log(seq if event.keep_from is None else event.keep_from, seq, event.setup or ())

    def _shorten_log(self, first: int, now: int, setup: Sequence[int]) -> None:
        """After a compaction at the frame `now`, keep only the events from `first` on, and the settings."""
        settings = {*setup, *(seq for seq, _ in self.settings.values())}
        kept = [
            first <= seq < now or (seq in settings and isinstance(event, ev.Configure | ev.Lost))
            for seq, event in self._logged(0, None)
        ]
        self._log, self._log_seqs = list(compress(self._log, kept)), list(compress(self._log_seqs, kept))
        self._floor = now

    def _logged(self, start: int, stop: int | None) -> Iterator[tuple[int, Event]]:
        return zip(self._log_seqs[start:stop], self._log[start:stop], strict=True)

    def settle(self, seq: int) -> None:
        """Make `back_at` refuse the frames before this one. The caller has left out events that counted back then."""
        self._floor = max(self._floor, seq)

    def _keep(self, first: int | None) -> None:
        self.summary, self._response = [], None
        if first is None:
            self.entries, self.replacements, self.calls = [], {}, CallTable()
        else:
            self.entries = [entry for entry in self.entries if entry.seq >= first]
            self.replacements = {seq: new for seq, new in self.replacements.items() if seq >= first}
            self.calls.forget(first)

    def drop_messages(self) -> None:
        """For a reader that wants only the calls."""
        self.summary, self.entries, self.replacements, self._log, self._log_seqs = [], [], {}, [], []

    def losses(self) -> list[ev.Lost]:
        """The lost frames that the context may have needed."""
        return [event for event in self._log if type(event) is ev.Lost] if self._has_lost else []

    def _log_index(self, seq: int) -> int | None:
        """Where the log goes on after a frame; None if it does not reach that frame, or a rewind undid it."""
        index = bisect_right(self._log_seqs, seq)
        following = self._log[index] if index < len(self._log) else None
        undone = isinstance(following, ev.Rewind) and following.to < seq
        return None if undone or not index or seq < self._floor else index

    def back_at(self, seq: int) -> "Conversation | None":
        """A new state as it was just after a frame, or None if that takes reading the tape."""
        if (index := self._log_index(seq)) is None:
            return None
        earlier = Conversation()
        earlier.dialect = self.dialect
        for logged in self._logged(0, index):
            earlier.apply(*logged)
        return earlier

    def events_after(self, seq: int) -> list[tuple[int, Event]] | None:
        """The events of every later frame, or None if that takes reading the tape."""
        if (index := self._log_index(seq)) is None:
            return None
        later = list(self._logged(index, None))
        return None if any(isinstance(event, ev.Rewind) for _, event in later) else later

    def at(self, seq: int) -> list[ContextMessage]:
        return [entry for entry in (*self.summary, *self.entries) if entry.seq == seq]

    def context(self, strays: list[Call], target: str | None = None) -> Context:
        """The request, in the dialect `target` if one is named."""
        pending = strays + [call.snapshot() for call in self.calls.by_key.values() if call.state in PENDING]
        pending.sort(key=lambda call: call.seq)
        if target is not None and target != self.dialect:
            made = self.translate(target)
            draft = Draft(made.entries, made.system, made.tools)
            DIALECTS[target].render(made.entries, draft)
            system, tools, messages = clean([DIALECTS[target].system(made.system), made.tools, draft.messages])
            return Context(system, tools, messages, draft.seqs, pending, target, left_out=dict(made.left_out))
        dialect = DIALECTS.get(self.dialect or "")
        draft = self._render(self._shown())
        messages = draft.messages
        # `clean` is slow, so it copies only the messages that may hold a lone surrogate.
        unchecked = len(self.summary) if self._encodable and not self.replacements else len(messages)
        messages[:unchecked] = clean(messages[:unchecked])
        if unchecked < len(messages):
            unshare_json(messages)
        system = dialect.system(draft.system) if dialect else None
        return Context(clean(system), clean(draft.tools), messages, draft.seqs, pending, self.dialect, draft.container)

    def translate(self, target: str) -> Translation:
        settings = self.setting("system"), self.setting("tools") or []
        return Translation(DIALECTS[self.dialect or target], DIALECTS[target], self._shown(), *settings)

    def note_marks(self, seq: int, events: Sequence[ev.Message]) -> None:
        """Fill in the `marks` of messages that are about to be added, from the frame `seq` on."""
        if not self._marked and all(event.unmarked for event in events):
            return
        dialect, after = DIALECTS[events[0].dialect], events[0].after
        if any(dialect.is_bound(event.message) for event in events):
            new = [ContextMessage(seq, event.message, event=event) for event in events]
            entries = [entry for entry in self._shown() if after is None or entry.seq <= after] + new
            counts = dialect.marks(entries, self._draft(entries))
            for entry in new:
                entry.event.marks = counts.get(entry, 0)

    def _draft(self, entries: list[ContextMessage]) -> Draft:
        draft = Draft(entries, self.setting("system"), self.setting("tools") or [])
        draft.settings_seq = max([self._compacted_at, *(seq for seq, _ in self.settings.values())])
        draft.replaced, draft.marked = self._replaced_at, self._marked
        draft.lost = [lost.frames for lost in self.losses()]
        return draft

    def _render(self, entries: list[ContextMessage]) -> Draft:
        draft = self._draft(entries)
        if self.dialect in DIALECTS:
            DIALECTS[self.dialect].render(entries, draft)
        return draft

    def _shown(self) -> list[ContextMessage]:
        """The messages as the model sees them: the summary, and then the entries with their replacements."""
        entries = self.summary + self.entries
        return list(self._replaced(entries)) if self.replacements else entries

    def _replaced(self, entries: list[ContextMessage]) -> Iterator[ContextMessage]:
        """Entries with the replacements in place, and each result pointing at its call as now shown."""
        originals: dict[int, list[ContextMessage]] = {}
        for entry in entries:
            if entry.seq in self.replacements:
                originals.setdefault(entry.seq, []).append(entry)
        twins: dict[ToolCall | None, ToolCall] = {}
        new = {
            seq: substitute(self.dialect or "", group, self.replacements[seq], twins)
            for seq, group in originals.items()
        }
        for entry in entries:
            shown = new.get(entry.seq) or entry
            if shown is entry or entry is originals[entry.seq][0]:
                if any(result.call in twins for result in shown.results):
                    results = [replace(r, call=twins.get(r.call, r.call)) for r in shown.results]
                    shown = replace(shown, results=results)
                yield shown

    def cuts(self) -> list[int]:
        """The frames at which the context could begin, with no call parted from its result or its reasoning."""
        entries = self._shown()
        firsts = {entry.seq: entry for entry in reversed(entries)}
        for entry in self.summary:
            firsts.pop(entry.seq, None)
        for seq in _out_of_order([entry.seq for entry in self.entries]):
            firsts.pop(seq, None)
        starts = [entry.seq for entry in self._render(entries).starts if firsts.get(entry.seq) is entry]
        return list(_clear_of_calls(starts, list(self.calls.by_key.values())))

    def last_calls(self) -> list[ToolCall]:
        """The calls of the model's last response, unless someone has spoken since."""
        return [call for entry in next(self._last_responses(), ()) for call in entry.calls]

    def goes_on(self) -> bool | None:
        """Whether the way that the last response ended asks for another request, or forbids one; None if neither."""
        match [self._ending(response) for response in islice(self._last_responses(), 2)]:
            case ["paused", *_]:
                return True
            case ["halted", *_] | ["cut", "cut"]:  # after one cut, the model may try again with less
                return False
        return None

    def _ending(self, response: list[ContextMessage]) -> Ending:
        last = response[-1]
        ending = DIALECTS[self.dialect or ""].ending(last.message, last.event.meta or {})
        return "halted" if ending == "whole" and any(entry.event.withheld for entry in response) else ending

    def _last_responses(self) -> Iterator[list[ContextMessage]]:
        """The model's responses since anyone else spoke, newest first."""
        if (dialect := DIALECTS.get(self.dialect or "")) is None:
            return
        turn: list[ContextMessage] = []
        for entry in reversed(self._shown()):
            if dialect.only_results(entry):
                continue
            if dialect.role(entry.message) != "assistant" and not entry.joined:
                break
            if turn and not turn[-1].joined and not (turn[-1].calls and dialect.is_unfinished(entry)):
                yield turn[::-1]
                turn = []
            turn.append(entry)
        if turn:
            yield turn[::-1]


def substitute(
    dialect: str, originals: Sequence[ContextMessage], message: Json, twins: dict[ToolCall | None, ToolCall]
) -> ContextMessage | None:
    """The entry that shows `message` in place of a frame; None if it has a call or result that the frame lacks.

    `twins` learns which call of the new entry stands for which of the old.
    """
    if (found := parse(dialect, message)) is None:
        return None
    old_calls = [call for entry in originals for call in entry.calls]
    old_results = [result for entry in originals for result in entry.results]
    calls: dict[ToolCall | None, ToolCall] = {}
    for call in found[0]:
        if (old := next((c for c in old_calls if c.id == call.id and c not in calls), None)) is None:
            return None
        calls[old] = replace(
            old, name=call.name, raw=call.raw, part=call.part, encoded=call.encoded, namespace=call.namespace
        )
    for result in found[1]:
        if (was := next((r for r in old_results if r.id == result.id), None)) is None:
            return None
        old_results.remove(was)
        result.seq, result.call, result.error = was.seq, was.call, result.error or was.error
    twins.update(calls)
    event = replace(originals[0].event, unmarked=False)
    return ContextMessage(originals[0].seq, message, list(calls.values()), found[1], originals[0].joined, event)


def _out_of_order(seqs: list[int]) -> Iterator[int]:
    """The frames whose messages have a later frame before them in the context, or an earlier frame after them."""
    for seq, highest, lowest in zip(seqs, accumulate(seqs, max), [*accumulate(seqs[::-1], min)][::-1], strict=True):
        if highest != lowest:
            yield seq


def _clear_of_calls(starts: list[int], calls: list[ToolCall]) -> Iterator[int]:
    """The starts that lie neither between a call and its result nor after a pending call."""
    spans = [sorted((call.seq, call.result_seq)) for call in calls if call.result_seq is not None]
    spans.sort(reverse=True)
    last = min((call.seq for call in calls if call.state in PENDING), default=None)
    covered = -1
    for seq in starts:
        while spans and spans[-1][0] < seq:
            covered = max(covered, spans.pop()[1])
        if seq > covered and (last is None or seq <= last):
            yield seq
