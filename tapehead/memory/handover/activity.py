"""Follows a session through its tape, and keeps what a handover needs."""

import re
from collections import Counter, deque
from itertools import islice
from typing import NamedTuple, TypeVar

import msgspec

from tapehead import Reader
from tapehead.format import encodable
from tapehead.memory import transcript
from tapehead.memory.handover import tools
from tapehead.memory.text import clip, one_line
from tapehead.messages import Shell
from tapehead.session import History, trouble
from tapehead.session import Item as Event
from tapehead.transcripts import Action, Outcome, session_of

V = TypeVar("V")

_KEPT_MAX = 40  # of exchanges, failures and open calls
_BRIEF_SIZE = 160
# The states in which a call is known not to have run.
_NOT_RUN: dict[str | None, str] = {
    "requested": "it has not started",
    "deferred": "deferred; it has not run",
    "not_run": "it did not run",
}


class Fact(NamedTuple):
    seq: int
    time: float
    text: str


class Exchange(msgspec.Struct):
    request: Fact | None
    ran: Fact | None = None  # the user's own command just before it, as in "please fix these"
    answers: deque[Fact] = msgspec.field(default_factory=lambda: deque(maxlen=3))

    @property
    def answer(self) -> Fact | None:
        return self.answers[-1] if self.answers else None


class Activity:
    """What a session asked, answered and did. It keeps only the newest of each, but for the files that changed."""

    def __init__(self, tape: Reader, masker: transcript.Masker) -> None:
        self.tape, self.mask = tape, masker.mask
        info = session_of(tape, "")
        self.folder, self.branch = info.folder, info.branch
        self.earlier_runs = 0
        self.first: Fact | None = None
        self.skipped_to = 0
        self.damaged: list[range] = []
        self._history = History(tape, repeats=True)
        # Once an imported file has been rewritten, a call may come again. Only its last copy counts.
        self._is_cut = False
        self._called_since_cut: dict[str | None, int] = {}
        self._reset(0)

    def skip(self, seq: int) -> None:
        """Forget all but the first request, since the next read starts after a gap."""
        self.skipped_to = seq
        self._reset(seq)

    def _reset(self, seq: int) -> None:
        self._run_start = seq
        self.exchanges: deque[Exchange] = deque(maxlen=_KEPT_MAX)
        self.exchange_count = 0
        self.last_call = -1  # its frame
        self.steps: deque[Fact] = deque(maxlen=5)  # since the last message
        self.files: dict[str, Fact] = {}
        self.edits = Counter[str]()
        self.failures: dict[str, Fact] = {}
        self.retried: dict[str, Fact] = {}
        self.refusals: deque[Fact] = deque(maxlen=5)
        self.interrupted: deque[Fact] = deque(maxlen=5)
        self.taken_back: deque[Fact] = deque(maxlen=8)  # what calls did in turns that were taken back
        self.commits: deque[Fact] = deque(maxlen=8)
        self.tasks: dict[str, tuple[str, str]] = {}
        self.latest: dict[str, Fact] = {}
        self._ran: Fact | None = None
        self._processes: dict[str, str] = {}

    def read(self, start: int = 0, stop: int | None = None, since: float | None = None) -> None:
        for event in self._history.read(start, stop, lambda error: self.damaged.append(error.lost), since=since):
            self._add(event)

    def open_calls(self) -> list[Fact]:
        """This run's calls that have no result or were interrupted, newest first, each with what is known of it."""
        calls = (
            call
            for call in self._history.open_calls()
            if call.seq >= self._run_start and self._called_since_cut.get(call.call_id, -1) <= call.seq
        )
        found = [
            _fact(call, f"{self.brief(call)} ({_NOT_RUN.get(call.state, 'no result; it may have run')})")
            for call in islice(calls, _KEPT_MAX)
        ]
        return sorted([*found, *self.interrupted], key=lambda fact: -fact.seq)

    def brief(self, call: Event) -> str:
        action = call.action
        what = action.command or ", ".join(action.files) or transcript.spelled(call.arguments)
        return f"{encodable(str(call.name))} {self._short(what)}".rstrip()

    def _short(self, text: str) -> str:
        return clip(one_line(self._relative(self.mask(text))), _BRIEF_SIZE)

    def _relative(self, text: str) -> str:
        if folder := self.folder.rstrip("/"):
            return text.removeprefix(f"cd {folder} && ").replace(f"{folder}/", "")
        return text

    def _add(self, event: Event) -> None:
        self._is_cut |= event.cut
        if event.taken_back and event.type not in ("call", "result"):
            return
        match event.type:
            case "message" if event.role == "user" and event.shell:
                self._shell(event, event.shell)
            case "message" if text := transcript.said(event):
                (self._request if event.role == "user" else self._answer)(_fact(event, text))
            case "call":
                self._call(event)
            case "result" if event.call and event.call.seq >= self._run_start:
                self._result(event.call, event)
            case "compaction" if event.text:
                self.latest["summary"] = _fact(event, event.text)
            case "aborted":
                self.steps.append(_fact(event, f"the response broke off: {event.text}"))
            case "rewind" if not event.format and event.target is not None:
                self._rewind(event.target)
            case "restart":
                self.earlier_runs += self.first is not None
                self.first = None
                self._reset(event.seq)

    def _shell(self, event: Event, shell: Shell) -> None:
        if shell.command is not None:
            self._ran = _fact(event, f"the user ran: {self._short(shell.command)}")
            self.steps.append(self._ran)
        if shell.output is not None and self._ran:
            why = trouble(self.mask(shell.output))
            self._ran = self._ran._replace(text=f"{self._ran.text}: {why}".removesuffix(": "))

    def _request(self, request: Fact) -> None:
        last = self.exchanges[-1] if self.exchanges else None
        if last and last.request and last.request.seq == request.seq:  # another block of one message
            whole = request._replace(text=f"{last.request.text}\n{request.text}")
            self.first = whole if self.first is last.request else self.first
            last.request = whole
        else:
            self.exchanges.append(Exchange(request, self._ran))
            self._ran = None
            self.exchange_count += 1
            self.first = self.first or request
            self.steps.clear()

    def _answer(self, answer: Fact) -> None:
        if not self.exchanges:
            self.exchanges.append(Exchange(None))
        self.exchanges[-1].answers.append(answer)
        self._ran = None
        self.steps.clear()

    def _rewind(self, target: int) -> None:
        """What was said is taken back. What was done to files is not."""
        while self.exchanges and (last := self.exchanges[-1].request) and last.seq > target:
            self.exchanges.pop()
            self.exchange_count -= 1
        while self.exchanges and (answer := self.exchanges[-1].answer) and answer.seq > target:
            self.exchanges[-1].answers.pop()
        if self.first and self.first.seq > target:
            self.first = None

    def _call(self, call: Event) -> None:
        action = call.action
        self.last_call = self.last_call if call.taken_back else call.seq
        if call.taken_back:
            pass  # only what it did still counts
        elif transcript.is_own(call):
            pass  # it would repeat a memory that may no longer stand
        elif action.tasks is not None:
            self.tasks = action.tasks
            self.latest["todo"] = _fact(call, "")
        elif action.plan:
            self.latest["plan"] = _fact(call, action.plan)
        elif action.task_status and (task := self.tasks.get(key := action.task_status[0])):
            self.tasks[key] = (task[0], action.task_status[1] or task[1])
        else:
            self.steps.append(_fact(call, self.brief(call)))
        if self._is_cut:
            self._called_since_cut[call.call_id] = call.seq
        if call.result:
            self._result(call, call.result)

    def _result(self, call: Event, result: Event) -> None:
        outcome = result.outcome
        for effect in result.effects:
            ended = Outcome(effect.output, effect.failed, effect.status)
            self._ended(call, result, Action(effect.command, effect.files), ended)
        if not result.effects or (outcome.failed and not any(effect.failed for effect in result.effects)):
            self._ended(call, result, call.action, outcome)

    def _ended(self, call: Event, result: Event, action: Action, outcome: Outcome) -> None:
        command = action.command or self._processes.pop(action.process or "", "")
        if outcome.process:
            _put(self._processes, outcome.process, command)
        elif outcome.interrupted:
            self.interrupted.append(_fact(call, f"{self.brief(call)} (interrupted; it may have run)"))
        elif (reason := outcome.refusal) is not None:
            if reason:  # it is an instruction, and stands nowhere else
                self.refusals.append(_fact(result, f"{self.brief(call)}. The user said: {reason}"))
            else:
                self.steps.append(_fact(result, f"the user refused {self.brief(call)}"))
        elif outcome.failed:
            self._failed(call, result, command, action.files, outcome)
        else:
            self._succeeded(call, result, command, action.files, outcome)

    def _failed(self, call: Event, result: Event, command: str, files: list[str], outcome: Outcome) -> None:
        why = trouble(self._relative(self.mask(outcome.output)))
        if outcome.status == 1 and why in ("", "(no output)") and re.search(r"\b(grep|rg)\b", command):
            return  # a search that found nothing
        what = self._short(command) if command else self.brief(call)
        status = "" if outcome.status is None else f" (exit {outcome.status})"
        attempt = tools.attempt(call, files, command)
        self.retried.pop(attempt, None)
        _put(self.failures, attempt, _fact(result, f"{what}{status}: {why}"))

    def _succeeded(self, call: Event, result: Event, command: str, files: list[str], outcome: Outcome) -> None:
        attempt = tools.attempt(call, files, command)
        if (failure := self.failures.pop(attempt, None)) and command:
            told = f"{failure.text}\nNo error at frame {result.seq}: {self._short(command)}"
            _put(self.retried, attempt, failure._replace(text=told))
        for path in map(self._relative, files):
            self.edits[path] += 1
            self.files.pop(path, None)
            self.files[path] = _fact(call, path)
        if call.taken_back and (command or files):
            done = self._short(f"ran {command}" if command else f"changed {', '.join(files)}")
            self.taken_back.append(_fact(call, f"{done} (the turn was taken back, but this did happen)"))
        if "git" in command:
            self.commits += (_fact(result, commit) for commit in tools.commits(outcome.output))
        if outcome.task:
            self.tasks[outcome.task[0]] = (outcome.task[1], "pending")
            self.latest["todo"] = _fact(call, "")


def _fact(event: Event, text: str) -> Fact:
    return Fact(event.seq, event.time, text)


def _put(newest: dict[str, V], key: str, value: V) -> None:
    """Set a key, and keep only the newest keys."""
    newest.pop(key, None)
    newest[key] = value
    if len(newest) > _KEPT_MAX:
        del newest[next(iter(newest))]
