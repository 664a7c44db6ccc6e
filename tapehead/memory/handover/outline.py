"""A session's activity as the items of a handover, in the order in which a stranger needs them. No model is asked."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from tapehead.memory.handover.activity import Activity, Fact
from tapehead.memory.item import Item, Source, transcript_id
from tapehead.memory.text import abridge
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
    "taken_back": 300,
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


class Outline:
    def __init__(self, activity: Activity, session: str) -> None:
        self._activity, self._session = activity, session
        self._open = activity.open_calls()
        self._given: set[Fact] = set()
        self._numbers = Counter[int]()
        starts = [exchange.request.seq for exchange in activity.exchanges if exchange.request]
        self._last_start = starts[-1] if starts else 0
        self._recent_start = starts[-2] if len(starts) > 2 else 0

    def state(self) -> list[Item]:
        """Where things stand."""
        return self._items(chain(self._conversation(), self._unfinished()))

    def history(self) -> list[Item]:
        """What was done, and then how it came about, newest first."""
        return self._items(chain(self._work(), self._earlier()))

    def of_subagent(self) -> list[Item]:
        activity = self._activity
        if not activity.files and not activity.first:
            return []
        answer = activity.exchanges[-1].answer if activity.exchanges else None
        return self._items([("subagent_request", activity.first), ("subagent_answer", answer), *self._files()])

    def _items(self, facts: Iterable[tuple[str, Fact | None]]) -> list[Item]:
        items = []
        for kind, fact in facts:
            if fact is not None and fact not in self._given:
                self._given.add(fact)
                source = Source(self._activity.tape.path, fact.seq)
                text = abridge(self._activity.mask(fact.text), SIZES[kind])
                items.append(
                    Item(transcript_id(source, self._numbers[fact.seq]), kind, text, self._session, fact.time, source)
                )
                self._numbers[fact.seq] += 1
        return items

    def _conversation(self) -> Facts:
        activity = self._activity
        if not activity.exchanges:
            return
        *earlier, last = activity.exchanges
        if activity.folder:
            opening = next(activity.tape.replay(on_damage=skip_damage))
            branch = f", on branch {activity.branch}" if activity.branch else ""
            yield "folder", Fact(opening.seq, opening.time, activity.folder + branch)
        if activity.first and activity.first != last.request:
            yield "first_request", activity.first
            if len(earlier) > 1 and earlier[0].request == activity.first and len(activity.first.text) < 40:
                yield "second_request", earlier[1].request
        # "Yes, do that" means nothing without what it replies to.
        # What the agent said before a call is a remark. A turn that ends there was cut off, and has no answer.
        answer = last.answer if last.answer and last.answer.seq > activity.last_call else None
        if last.request and (not answer or len(last.request.text) < _TERSE_SIZE):
            yield "previous_answer", next((old.answer for old in reversed(earlier) if old.answer), None)
        yield "before_it", last.ran
        yield "last_request" if answer else "unanswered_request", last.request
        # A short last answer often follows the real one.
        if not answer or len(answer.text) < _TERSE_SIZE:
            yield from (("progress", remark) for remark in last.answers if remark != answer)
        yield "last_answer", answer

    def _unfinished(self) -> Facts:
        activity = self._activity
        waiting = {call.seq for call in self._open}
        yield from (("then", step) for step in activity.steps if step.seq not in waiting)
        yield from (("open_call", call) for call in self._open if call.seq >= self._last_start)
        left = [
            f"[{status}] {text}" for text, status in activity.tasks.values() if status not in ("completed", "deleted")
        ]
        if left:
            yield "todo", activity.latest["todo"]._replace(text="\n".join(left))

    def _files(self) -> list[tuple[str, Fact]]:
        edits = self._activity.edits
        return [
            ("file_changed", fact._replace(text=f"{path} ({edits[path]} edits)") if edits[path] > 1 else fact)
            for path, fact in reversed(self._activity.files.items())
        ]

    def _work(self) -> Facts:
        if (first := self._activity.first) and (start := self._activity.skipped_to):
            yield ("not_shown", first._replace(text=f"the work before frame {start}; the whole handover has it"))
        yield from self._files()[:_FILES_FIRST]
        failures = list(reversed(self._activity.failures.values()))[:5]
        yield from (("failed", fact) for fact in failures if fact.seq >= self._recent_start)
        yield from (("refused", fact) for fact in reversed(self._activity.refusals))
        yield from (("taken_back", fact) for fact in reversed(self._activity.taken_back))
        yield from (("commit", fact) for fact in reversed(self._activity.commits))

    def _earlier(self) -> Facts:
        activity = self._activity
        exchanges = [
            pair
            for exchange in list(reversed(activity.exchanges))[1:]
            for pair in (("earlier_request", exchange.request), ("earlier_answer", exchange.answer))
        ]
        yield from exchanges[: 2 * _EXCHANGES_FIRST]
        yield "summary", activity.latest.get("summary")
        yield "plan", activity.latest.get("plan")
        failures = sorted([*activity.failures.values(), *activity.retried.values()], reverse=True)
        yield from [("earlier_failure", fact) for fact in failures if fact not in self._given][:3]
        yield from exchanges[2 * _EXCHANGES_FIRST :]
        yield from (("earlier_open_call", call) for call in self._open)
        yield from self._files()
        if activity.first and (unseen := activity.exchange_count - len(activity.exchanges) - 1) > 0:
            yield ("not_shown", activity.first._replace(text=f"{unseen:,} exchanges that follow the first request"))
        if activity.first and activity.earlier_runs:
            yield "not_shown", activity.first._replace(text=f"{activity.earlier_runs:,} earlier runs on this tape")
