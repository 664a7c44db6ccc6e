"""A trail as the items of a handover, in the order in which a stranger needs them. No model is asked."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from tapehead.memory.handover.activity import Fact, Trail
from tapehead.memory.item import Item, Source, transcript_id
from tapehead.memory.text import clip
from tapehead.transcripts import skip_damage

# Each kind of item, and the characters that it may take.
SIZES = {
    "folder": 400,
    "first_request": 700,
    "second_request": 700,
    "previous_answer": 700,
    "before_it": 500,
    "last_request": 1200,
    "unanswered_request": 1200,
    "progress": 300,
    "last_answer": 1800,
    "then": 300,
    "open_call": 300,
    "todo": 800,
    "file_changed": 300,
    "failed": 500,
    "refused": 500,
    "commit": 200,
    "summary": 2000,
    "plan": 1000,
    "earlier_request": 300,
    "earlier_answer": 350,
    "earlier_failure": 500,
    "earlier_open_call": 300,
    "subagent_request": 200,
    "subagent_answer": 400,
    "not_shown": 200,
}
_FILES_FIRST = 15  # more than these come last, where a limit drops them first
_EXCHANGES_FIRST = 3  # before the summary and the plan
_TERSE_SIZE = 300

Facts = Iterator[tuple[str, Fact | None]]


class Digest:
    def __init__(self, trail: Trail, session: str) -> None:
        self._trail, self._session = trail, session
        self._given: set[Fact] = set()
        self._numbers = Counter[int]()
        starts = [exchange.request.seq for exchange in trail.exchanges if exchange.request]
        self._last_start = starts[-1] if starts else 0
        self._recent_start = starts[-2] if len(starts) > 2 else 0

    def state(self) -> list[Item]:
        """Where things stand."""
        return self._items(chain(self._conversation(), self._unfinished()))

    def history(self) -> list[Item]:
        """What was done, and then how it came about, newest first."""
        return self._items(chain(self._work(), self._earlier()))

    def of_subagent(self) -> list[Item]:
        trail = self._trail
        if not trail.files and not trail.first:
            return []
        answer = trail.exchanges[-1].answer if trail.exchanges else None
        return self._items([("subagent_request", trail.first), ("subagent_answer", answer), *self._files()])

    def _items(self, facts: Iterable[tuple[str, Fact | None]]) -> list[Item]:
        items = []
        for kind, fact in facts:
            if fact is not None and fact not in self._given:
                self._given.add(fact)
                source = Source(self._trail.tape.path, fact.seq)
                text = clip(self._trail.mask(fact.text), SIZES[kind])
                items.append(
                    Item(transcript_id(source, self._numbers[fact.seq]), kind, text, self._session, fact.time, source)
                )
                self._numbers[fact.seq] += 1
        return items

    def _conversation(self) -> Facts:
        trail = self._trail
        if not trail.exchanges:
            return
        *earlier, last = trail.exchanges
        if trail.folder:
            opening = next(trail.tape.replay(on_damage=skip_damage))
            branch = f", on branch {trail.branch}" if trail.branch else ""
            yield "folder", Fact(opening.seq, opening.time, trail.folder + branch)
        if trail.first and trail.first != last.request:
            yield "first_request", trail.first
            if len(earlier) > 1 and earlier[0].request == trail.first and len(trail.first.text) < 40:
                yield "second_request", earlier[1].request
        # "Yes, do that" means nothing without what it replies to.
        if last.request and (not last.answer or len(last.request.text) < _TERSE_SIZE):
            yield "previous_answer", next((old.answer for old in reversed(earlier) if old.answer), None)
        yield "before_it", last.ran
        yield "last_request" if last.answer else "unanswered_request", last.request
        # A short last answer is mostly a remark in the middle of the work, or follows the real one.
        if last.answer and len(last.answer.text) < _TERSE_SIZE:
            yield from (("progress", answer) for answer in list(last.answers)[:-1])
        yield "last_answer", last.answer

    def _unfinished(self) -> Facts:
        trail = self._trail
        waiting = {call.seq for call in trail.calls.values()}
        yield from (("then", step) for step in trail.steps if step.seq not in waiting)
        yield from (("open_call", call) for call in self._open() if call.seq >= self._last_start)
        left = [f"[{status}] {text}" for text, status in trail.tasks.values() if status not in ("completed", "deleted")]
        if left:
            yield "todo", trail.latest["todo"]._replace(text="\n".join(left))

    def _open(self) -> list[Fact]:
        return [
            Fact(call.seq, call.time, f"{self._trail.brief(call)} (no result; it may have run)")
            for call in reversed(self._trail.calls.values())
        ]

    def _files(self) -> list[tuple[str, Fact]]:
        edits = self._trail.edits
        return [
            ("file_changed", fact._replace(text=f"{path} ({edits[path]} edits)") if edits[path] > 1 else fact)
            for path, fact in reversed(self._trail.files.items())
        ]

    def _work(self) -> Facts:
        if (first := self._trail.first) and (start := self._trail.skipped_to):
            yield ("not_shown", first._replace(text=f"the work before frame {start}; the whole handover has it"))
        yield from self._files()[:_FILES_FIRST]
        failures = list(reversed(self._trail.failures.values()))[:5]
        yield from (("failed", fact) for fact in failures if fact.seq >= self._recent_start)
        yield from (("refused", fact) for fact in reversed(self._trail.refusals))
        yield from (("commit", fact) for fact in reversed(self._trail.commits))

    def _earlier(self) -> Facts:
        trail = self._trail
        exchanges = [
            pair
            for exchange in list(reversed(trail.exchanges))[1:]
            for pair in (("earlier_request", exchange.request), ("earlier_answer", exchange.answer))
        ]
        yield from exchanges[: 2 * _EXCHANGES_FIRST]
        yield "summary", trail.latest.get("summary")
        yield "plan", trail.latest.get("plan")
        failures = sorted([*trail.failures.values(), *trail.retried.values()], reverse=True)
        yield from [("earlier_failure", fact) for fact in failures if fact not in self._given][:3]
        yield from exchanges[2 * _EXCHANGES_FIRST :]
        yield from (("earlier_open_call", call) for call in self._open())
        yield from self._files()
        if trail.first and (unseen := trail.exchange_count - len(trail.exchanges) - 1) > 0:
            yield ("not_shown", trail.first._replace(text=f"{unseen:,} exchanges that follow the first request"))
        if trail.first and trail.earlier_runs:
            yield "not_shown", trail.first._replace(text=f"{trail.earlier_runs:,} earlier runs on this tape")
