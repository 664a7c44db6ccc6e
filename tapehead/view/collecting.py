"""Reads a tape into the page's entries, in order, with each result and change of state moved to its call."""

from collections.abc import Iterator
from typing import NamedTuple

from tapehead import DamagedTapeError, Frame, Reader
from tapehead.engine import OnDamage
from tapehead.messages import CallKey
from tapehead.query import is_conversation
from tapehead.session import History, Item, changed_files, every_call
from tapehead.transcripts import skip_damage
from tapehead.view import entries, losses, subagents
from tapehead.view.content import Content, frame_entry
from tapehead.view.entries import Entry, PageTooLargeError, relative
from tapehead.view.losses import Loss


class Collected(NamedTuple):
    entries: list[Entry]
    calls: dict[CallKey, Entry]
    left_out: int  # how many of a session's frames hold nothing to show
    format: str  # of its transcript, "session" for a Session's own, or "" for plain frames


def collect(tape: Reader, numbers: range, raw: bool, on_damage: OnDamage | None, folder: str = "") -> Collected:
    """`folder` is the one in which the session ran."""
    page, history = _Page(tape, folder), History(tape)
    for found in _read(tape, numbers, history, raw, on_damage):
        if isinstance(found, Loss):
            page.add_loss(found)
        elif isinstance(found, Frame):
            page.add_frame(found)
        else:
            page.add_items(found)
    if page.left_out and not page.format:
        return collect(tape, numbers, True, None)
    if numbers.stop < len(tape):
        page.look_past(_read(tape, range(numbers.stop, len(tape)), history, raw, None))
    return page.finish()


def _read(
    tape: Reader, numbers: range, history: History, raw: bool, on_damage: OnDamage | None
) -> Iterator[Loss | Frame | list[Item]]:
    """The items of each frame of a session, every other frame as it is, and one loss for each range of lost frames."""
    met: list[Loss] = []

    def meet(loss: Loss | None) -> None:
        if loss and met and (joined := met[-1].joined(loss)):
            met[-1] = joined
        elif loss:
            met.append(loss)

    def damaged(error: DamagedTapeError) -> None:
        meet(losses.of_damage(error, numbers))
        if on_damage:
            on_damage(error)

    for frame in tape.replay(numbers.start, numbers.stop, internal=True, on_damage=damaged):
        if loss := losses.of_frame(tape, frame):
            meet(loss)
            continue
        yield from met
        met.clear()
        yield frame if raw or not _is_of_session(frame) else history.items(frame)
    yield from met
    if numbers.stop == len(tape) and (torn := tape.torn):
        yield losses.of_tail(tape, torn)


def _is_of_session(frame: Frame) -> bool:
    return is_conversation(frame) or frame.kind.startswith(("tape.import.", "import.raw"))


class _Page:
    def __init__(self, tape: Reader, folder: str) -> None:
        self.left_out, self.format = 0, ""
        self._tape, self._folder, self._content = tape, folder, Content(folder)
        self._entries: list[Entry] = []
        self._calls: dict[CallKey, Entry] = {}
        self._lone_results: dict[CallKey, Entry] = {}
        self._waiting: dict[CallKey, Entry] = {}  # the calls whose results would come next
        self._has_results = False  # other calls have had theirs since those began to wait
        self._lost: dict[CallKey, Loss] = {}  # where each call's result was lost
        self._commands: dict[str, str] = {}  # of the processes that run on, by their ids
        self._prompts: dict[str, Entry] = {}  # the calls that may have started subagents, by what they asked
        self._searches: dict[str, Entry] = {}  # those whose results are still to come, by their ids
        self._size, self._seq, self._nth = 0, -1, 0

    def add_frame(self, frame: Frame) -> None:
        self._entries.append(self._counted(frame_entry(frame)))

    def add_loss(self, loss: Loss) -> None:
        self._entries.append(self._counted(loss.entry()))
        self._lose_results(loss)

    def add_items(self, items: list[Item]) -> None:
        self.left_out += not items
        for item in items:
            self.format = item.format or self.format or "session"
            for entry in self._content.entries(item):
                if not self._absorb(item, self._counted(entry)):
                    self._entries.append(entry)
                self._link_subagent(item, entry)
            self._follow(item)

    def look_past(self, rest: Iterator[Loss | Frame | list[Item]]) -> None:
        """Read on beyond the page's frames for as long as a call waits, since its result may be lost there."""
        while self._waiting and (found := next(rest, None)) is not None:
            if isinstance(found, Loss):
                self._lose_results(found)
            for item in found if isinstance(found, list) else ():
                self._follow(item)

    def _counted(self, entry: Entry) -> Entry:
        """Give the entry its address, and count it toward the page's limit."""
        self._seq, self._nth = entry.seq, self._nth + 1 if entry.seq == self._seq else 0
        entry.id = f"{entry.seq}.{self._nth}" if self._nth else str(entry.seq)
        self._size += entry.size
        if self._size > entries.PAGE_SIZE_MAX:
            problem = f"too much for one page, which is full at frame {entry.seq}."
            raise PageTooLargeError(problem, self._tape.path, hint="Show a part with --start and --stop.")
        return entry

    def _absorb(self, item: Item, entry: Entry) -> bool:
        """Make the entry a part of an earlier one, if it belongs there."""
        call = self._calls.get(item.call.key) if item.call else None
        last = self._entries[-1] if self._entries else None
        if item.type == "call":
            self._calls[item.key] = entry
            entry.brief = self._commands.get(item.action.process or "", entry.brief)
            if item.result and (result := self._lone_results.pop(item.result.key, None)):
                self._pair(item, item.result, entry, result)
        elif item.type == "result" and item.call and call and call.result is None:
            self._pair(item.call, item, call, entry)
            return True
        elif item.type == "result":
            self._lone_results.setdefault(item.key, entry)
        elif item.type == "state" and call:
            call.steps.append((item.seq, item.text))
            return True
        elif entry.type == "search" and (search := self._searches.pop(entry.call_id, None)):
            search.parts += entry.parts
            search.failed, search.why = entry.failed, entry.brief if entry.failed else ""
            return True
        elif entry.type == "search" and entry.call_id:
            self._searches[entry.call_id] = entry
        elif item.type == "compaction" and last and last.type == "compaction" and not last.parts:
            last.parts = entry.parts  # a transcript may have the summary in a frame of its own
            return True
        return False

    def _pair(self, call: Item, result: Item, asked: Entry, answer: Entry) -> None:
        asked.result = answer
        files = [relative(path, self._folder) for path in changed_files(call, result)]
        if not answer.ending:  # only a diff tells what a shell command writes
            files += [part.label for part in asked.parts if part.type == "diff" and part.label]
        asked.files = list(dict.fromkeys(files))
        if process := result.outcome.process:
            self._commands[process] = asked.brief

    def _link_subagent(self, item: Item, entry: Entry) -> None:
        """For a subagent that wrote into its parent's transcript."""
        if item.type == "call" and (prompt := subagents.prompt_of(item)):
            self._prompts[prompt] = entry
        elif item.subagent and item.role == "user" and (call := self._prompts.pop(subagents.clue(item.text), None)):
            call.links.append((f"#{entry.id}", "its turns on this page"))

    def _follow(self, item: Item) -> None:
        """Keep track of the calls that wait. One that the conversation has passed by never had a result."""
        if item.type == "call" and not item.result and item.key in self._calls:
            self._waiting[item.key] = self._calls[item.key]
        elif item.call and item.type == "state":
            self._follow_state(item.call.key, item.text)
        elif item.call:
            self._waiting.pop(item.call.key, None)
        elif item.type in ("aborted", "restart") or (item.typed and not item.shell):
            self._waiting.clear()
        elif item.type == "message" and item.role == "assistant" and self._has_results and not item.subagent:
            self._waiting.clear()  # the next response has begun
        self._has_results = bool(self._waiting) and (self._has_results or (item.type == "result" and not item.subagent))

    def _follow_state(self, key: CallKey, state: str) -> None:
        if state not in ("dispatched", "deferred"):
            self._waiting.pop(key, None)
        elif key in self._calls:
            self._waiting[key] = self._calls[key]
        # The writer knew that the call had no result yet. After a torn tail, version 1.0 only supposed so.
        if key in self._lost and (key in self._waiting or (state == "not_run" and self._lost[key].frames)):
            del self._lost[key]

    def _lose_results(self, loss: Loss) -> None:
        if loss.costs_frames:
            self._lost |= dict.fromkeys(self._waiting, loss)
            self._waiting.clear()

    def finish(self) -> Collected:
        if self._calls:
            self._set_last_states()
        paired = {id(entry.result) for entry in self._entries}
        kept = [entry for entry in self._entries if id(entry) not in paired]
        return Collected(kept, self._calls, self.left_out, self.format)

    def _set_last_states(self) -> None:
        """A call's result may lie beyond the frames that the page shows."""
        known = every_call(self._tape, None, skip_damage, {key.id for key in self._calls}).by_key
        for key, entry in self._calls.items():
            if (call := known.get(key)) is None:  # a rewritten source has repeated it in a later frame
                entry.state = "returned" if entry.result else "unknown"
            else:
                entry.state, entry.target, entry.failed = call.state, call.result_seq, call.error
            if entry.result:
                entry.failed = entry.result.failed
            if key in self._lost and entry.state in ("unknown", "dispatched"):
                entry.lost = self._lost[key].of_result()
