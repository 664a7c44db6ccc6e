"""Follows a session through its tape, and keeps what a handover needs."""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from tapehead import DamagedTapeError, Frame, Reader
from tapehead.memory import transcript
from tapehead.memory.handover import tools
from tapehead.memory.item import storable
from tapehead.memory.text import clip, one_line
from tapehead.messages import Shell
from tapehead.session import REWIND, describe
from tapehead.session import Item as Event
from tapehead.transcripts import Action, Format, Outcome, format_at, session_of

K = TypeVar("K")
V = TypeVar("V")

_KEPT_MAX = 40  # of exchanges, failures and open calls
_BRIEF_SIZE = 160


class Fact(NamedTuple):
    seq: int
    time: float
    text: str


@dataclass(slots=True)
class Exchange:
    request: Fact | None
    ran: Fact | None = None  # the user's own command just before it, as in "please fix these"
    answers: deque[Fact] = field(default_factory=lambda: deque(maxlen=3))

    @property
    def answer(self) -> Fact | None:
        return self.answers[-1] if self.answers else None


class Trail:
    """Its size follows the number of files changed, and not the length of the tape."""

    def __init__(self, tape: Reader, masker: transcript.Masker) -> None:
        self.tape, self.mask = tape, masker.mask
        info = session_of(tape, "")
        self.folder, self.branch = info.folder, info.branch
        self._format = Format()  # of the last frame that had a call
        self.earlier_runs = 0
        self.first: Fact | None = None
        self.skipped_to = 0
        self.damaged: list[range] = []
        self._reset()

    def skip(self, seq: int) -> None:
        """Forget all but the first request, since the next read starts after a gap."""
        self.skipped_to = seq
        self._reset()

    def _reset(self) -> None:
        self.exchanges: deque[Exchange] = deque(maxlen=_KEPT_MAX)
        self.exchange_count = 0
        self.steps: deque[Fact] = deque(maxlen=5)  # since the last message
        self.calls: dict[str | None, Event] = {}  # those without a result
        self.files: dict[str, Fact] = {}
        self.edits = Counter[str]()
        self.failures: dict[str, Fact] = {}
        self.retried: dict[str, Fact] = {}
        self.refusals: deque[Fact] = deque(maxlen=5)
        self.commits: deque[Fact] = deque(maxlen=8)
        self.tasks: dict[str, tuple[str, str]] = {}
        self.latest: dict[str, Fact] = {}
        self._early: dict[str | None, Event] = {}  # results that came before their calls
        self._ran: Fact | None = None
        self._processes: dict[str, str] = {}

    def read(self, start: int = 0, stop: int | None = None, since: float | None = None) -> None:
        for frame in self.tape.replay(start, stop, since=since, on_damage=self._note_damage):
            for event in describe(self.tape, frame):
                self._add(event, frame)

    def _note_damage(self, error: DamagedTapeError) -> None:
        self.damaged.append(error.lost)

    def brief(self, call: Event) -> str:
        action = self._action(call)
        what = action.command or ", ".join(action.files) or transcript.spelled(call.arguments)
        return f"{storable(str(call.name))} {self._short(what)}".rstrip()

    def _action(self, call: Event) -> Action:
        return self._format.action(call.name or "", call.arguments)

    def _short(self, text: str) -> str:
        return clip(one_line(self._relative(self.mask(text))), _BRIEF_SIZE)

    def _relative(self, text: str) -> str:
        if folder := self.folder.rstrip("/"):
            return text.removeprefix(f"cd {folder} && ").replace(f"{folder}/", "")
        return text

    def _add(self, event: Event, frame: Frame) -> None:
        match event.type:
            case "message":
                if event.role == "user" and (shell := transcript.shell(self.tape, frame)):
                    self._shell(event, shell)
                elif text := transcript.said(self.tape, event, frame):
                    (self._request if event.role == "user" else self._answer)(_fact(event, text))
            case "call":
                self._format = format_at(self.tape, frame)
                self._call(event)
            case "result" if event.call_id in self.calls:
                self._result(self.calls.pop(event.call_id), event)
            case "result":
                _put(self._early, event.call_id, event)
            case "compaction" if event.text:
                self.latest["summary"] = _fact(event, event.text)
            case "aborted":
                self.steps.append(_fact(event, f"the response broke off: {event.text}"))
            case "rewind" if frame.kind == REWIND and event.target is not None:
                self._rewind(event.target)
            case "restart":
                self.earlier_runs += self.first is not None
                self.first = None
                self._reset()

    def _shell(self, event: Event, shell: Shell) -> None:
        if shell.command is not None:
            self._ran = _fact(event, f"the user ran: {self._short(shell.command)}")
            self.steps.append(self._ran)
        if shell.output is not None and self._ran:
            why = tools.trouble(self.mask(shell.output))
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
        action = self._action(call)
        if action.tasks is not None:
            self.tasks = action.tasks
            self.latest["todo"] = _fact(call, "")
        elif action.plan:
            self.latest["plan"] = _fact(call, action.plan)
        elif action.task_status and (task := self.tasks.get(key := action.task_status[0])):
            self.tasks[key] = (task[0], action.task_status[1] or task[1])
        else:
            self.steps.append(_fact(call, self.brief(call)))
        if result := self._early.pop(call.call_id, None):
            self._result(call, result)
        else:
            _put(self.calls, call.call_id, call)

    def _result(self, call: Event, result: Event) -> None:
        action, outcome = self._action(call), self._format.outcome(call.name or "", result.text, result.error)
        command = action.command or self._processes.pop(action.process or "", "")
        if outcome.process:
            _put(self._processes, outcome.process, command)
        elif (reason := outcome.refusal) is not None:
            if reason:  # it is an instruction, and stands nowhere else
                self.refusals.append(_fact(result, f"{self.brief(call)}. The user said: {reason}"))
            else:
                self.steps.append(_fact(result, f"the user refused {self.brief(call)}"))
        elif outcome.failed:
            self._failed(call, result, command, outcome)
        else:
            self._succeeded(call, result, command, outcome)

    def _failed(self, call: Event, result: Event, command: str, outcome: Outcome) -> None:
        why = tools.trouble(self._relative(self.mask(outcome.output)))
        if outcome.status == 1 and why in ("", "(no output)") and re.search(r"\b(grep|rg)\b", command):
            return  # a search that found nothing
        what = self._short(command) if command else self.brief(call)
        status = "" if outcome.status is None else f" (exit {outcome.status})"
        attempt = tools.attempt(call, self._action(call).files, command)
        self.retried.pop(attempt, None)
        _put(self.failures, attempt, _fact(result, f"{what}{status}: {why}"))

    def _succeeded(self, call: Event, result: Event, command: str, outcome: Outcome) -> None:
        attempt = tools.attempt(call, self._action(call).files, command)
        if (failure := self.failures.pop(attempt, None)) and command:
            told = f"{failure.text}\nNo error at frame {result.seq}: {self._short(command)}"
            _put(self.retried, attempt, failure._replace(text=told))
        for path in map(self._relative, self._action(call).files):
            self.edits[path] += 1
            self.files.pop(path, None)
            self.files[path] = _fact(call, path)
        if "git" in command:
            self.commits += (_fact(result, commit) for commit in tools.commits(outcome.output))
        if outcome.task:
            self.tasks[outcome.task[0]] = (outcome.task[1], "pending")
            self.latest["todo"] = _fact(call, "")


def _fact(event: Event, text: str) -> Fact:
    return Fact(event.seq, event.time, text)


def _put(newest: dict[K, V], key: K, value: V) -> None:
    newest.pop(key, None)
    newest[key] = value
    if len(newest) > _KEPT_MAX:
        del newest[next(iter(newest))]
