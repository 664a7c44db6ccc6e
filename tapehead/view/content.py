"""Turns the items of a conversation, and plain frames, into entries."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from tapehead import Frame
from tapehead.messages import Json, Shell, clean, json_text, media_of
from tapehead.session import Item, last_trouble, without_colour
from tapehead.view import images, searches, subagents
from tapehead.view.edits import split_edits
from tapehead.view.entries import Entry, Part, brief, relative, shown
from tapehead.view.markdown import Markdown
from tapehead.view.patches import Change

_HEX_BYTES_MAX = 256
_INDENTED_SIZES = range(80, 5000)  # of JSON
_INDENTED_GROWTH_MAX = 4  # JSON that nests deeply would be little but spaces
# How harnesses and Python say that somebody stopped a turn. Any other reason is the provider's.
_STOPPED = re.compile(
    r"(?:the )?(?:request |operation )?(?:was )?(?:user.)?(?:abort|interrupt|cancel|replaced|initiated|review_ended)"
    r"|KeyboardInterrupt|GeneratorExit|SystemExit|$",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"^\[(\w+)\]$", re.MULTILINE)
_REMINDER = "<system-reminder>"
_TASK_MARKS = {"completed": "[x]", "in_progress": "[>]"}
_NOTICE = "notice from the harness"


def frame_entry(frame: Frame) -> Entry:
    entry = Entry(frame.seq, "frame", frame.time, shown(frame.kind), untimed=frame.kind.startswith("tape."))
    try:
        entry.parts = [Part("code", shown(frame.data.decode()))]
    except UnicodeDecodeError:
        more = " …" if len(frame.data) > _HEX_BYTES_MAX else ""
        text = f"{len(frame.data):,} bytes: {frame.data[:_HEX_BYTES_MAX].hex(' ')}{more}"
        entry.parts = [images.image_in(frame.data) or Part("code", text)]
    return entry


class Content:
    """Makes the entries of one session, which ran in `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._markdown = Markdown()

    def entries(self, item: Item) -> Iterator[Entry]:
        """One entry, but for a message that has web searches between its words."""
        if item.type == "message":
            yield from self._message(item)
            return
        entry = _entry(item, item.type, item.name or "")
        text = shown(item.text)
        match item.type:
            case "call":
                self._call(item, entry)
            case "result":
                self._result(item, entry)
            case "aborted":
                entry.failed = not _STOPPED.match(text)
                entry.type = "error" if entry.failed else "aborted"
                entry.parts, entry.brief = [Part("code", text)], brief(text)
            case "rewind" | "restart" if item.cut:
                entry.type = "rewritten"
            case "thinking" | "compaction" | "replace" if text:
                entry.parts = [self._markdown.part(text)]
            case _ if text:
                entry.parts, entry.brief = [Part("code" if item.type == "file" else "text", text)], brief(text)
        yield entry

    def _message(self, item: Item) -> Iterator[Entry]:
        if item.shell:
            yield self._shell(item, item.shell)
            return
        words = item.typed if item.role == "user" else item.text if item.role == "assistant" and not item.notice else ""
        if not words:
            entry = _entry(item, "system" if item.role == "system" else "notice", item.role or "")
            entry.parts = [
                Part("text", shown(piece)) if isinstance(piece, str) else _block_part(piece)
                for piece in _pieces(item.text, item)
            ]
            entry.brief = brief(item.text)
            yield entry
            return
        entry = _entry(item, "message", item.role or "")
        for piece in _pieces(words, item):
            if isinstance(piece, str):
                entry.parts.append(self._markdown.part(shown(piece)))
                entry.brief = entry.brief or brief(piece)
            elif not searches.is_search(piece):
                entry.parts.append(_block_part(piece))
            else:
                if entry.parts:
                    yield entry
                    entry = _entry(item, "message", item.role or "")
                yield _search(item, piece)
        if notices := item.text.replace(words, "", 1).strip():
            entry.parts.append(Part("notice", shown(notices), _NOTICE))
        if entry.parts:
            yield entry

    def _shell(self, item: Item, shell: Shell) -> Entry:
        entry = _entry(item, "shell", "user")
        told = (("command", shell.command), ("output", shell.output))
        entry.parts = [Part("code", shown(without_colour(text).strip("\n")), label) for label, text in told if text]
        return entry

    def _call(self, call: Item, entry: Entry) -> None:
        changes, arguments = split_edits(call)
        action = call.action
        for key, value in arguments.items():
            if isinstance(value, str) and value and (key == "plan" or (key == "prompt" and _starts_subagent(call))):
                entry.parts.append(self._markdown.part(shown(value), key))
            elif key in ("todos", "plan") and action.tasks and all(text for text, _ in action.tasks.values()):
                tasks = (f"{_TASK_MARKS.get(status, '[ ]')} {text}" for text, status in action.tasks.values())
                entry.parts.append(Part("code", shown("\n".join(tasks)), key))
            else:
                entry.parts.append(Part("code", shown(_spelled(value)), shown(key)))
        entry.parts += map(self._diff, changes)
        files = ", ".join(relative(path, self._folder) for path in action.files)
        first = next((part.text for part in entry.parts if part.type == "code"), "")
        entry.brief = brief(files or action.command or relative(first, self._folder))

    def _diff(self, change: Change) -> Part:
        added, removed = (sum(line.startswith(sign) for line in change.lines) for sign in "+-")
        text, path = shown("\n".join(change.lines)), relative(change.path, self._folder)
        return Part("diff", text, path, verb=shown(change.verb), added=added, removed=removed)

    def _result(self, result: Item, entry: Entry) -> None:
        outcome = result.outcome
        output, notice = without_colour(outcome.output), ""
        if output.rstrip().endswith("</system-reminder>") and _REMINDER in output:
            output, _, notice = output.rpartition(_REMINDER)
        is_prose = result.call is not None and _starts_subagent(result.call) and not outcome.failed
        part = self._markdown.part if is_prose and not output.startswith("{") else partial(Part, "code")
        entry.parts = [
            part(shown(piece.strip("\n"))) if isinstance(piece, str) else _block_part(piece)
            for piece in _pieces(output, result)
        ]
        if outcome.process:
            entry.parts.append(Part("text", shown(f"The command runs on as process {outcome.process}.")))
        if notice:
            entry.parts.append(Part("notice", shown(_REMINDER + notice), _NOTICE))
        entry.status, entry.failed = outcome.status, outcome.failed or outcome.refusal is not None
        if outcome.interrupted:
            entry.ending = "interrupted"
        elif entry.failed:
            entry.ending = "failed" if outcome.refusal is None else "refused"
        if entry.failed:
            entry.why = brief(outcome.refusal or last_trouble(output))
            if not entry.why and outcome.status:
                entry.why = f"exit status {outcome.status}"


def _entry(item: Item, type: str, name: str) -> Entry:
    entry = Entry(item.seq, type, item.time, shown(name), target=item.target, call_id=shown(item.call_id or ""))
    entry.taken_back, entry.subagent = item.taken_back, item.subagent
    entry.untimed = item.cut or type in ("state", "file")
    return entry


def _starts_subagent(call: Item) -> bool:
    return subagents.prompt_of(call) is not None


def _search(item: Item, block: Json) -> Entry:
    entry = _entry(item, "search", "")
    entry.parts, entry.failed = searches.search_parts(block), searches.search_failed(block)
    entry.call_id, entry.brief = searches.search_id(block), brief(entry.parts[0].text)
    return entry


def _pieces(text: str, item: Item) -> Iterator[str | Json]:
    """An item's text, with each of its blocks in place of the line that names it."""
    blocks, done = deque(item.blocks), 0
    for found in _PLACEHOLDER.finditer(text) if blocks else ():
        if blocks and blocks[0]["type"] == found[1]:
            if before := text[done : found.start()].strip():
                yield before
            yield blocks.popleft()
            done = found.end()
    if text[done:].strip():
        yield text[done:]
    yield from blocks


def _block_part(block: Json) -> Part:
    media = media_of(block) if isinstance(block["type"], str) else None
    if media and media.is_image:
        return images.image_part(media.url)
    if media:
        return Part("text", shown(f"[A file: {media.name or 'it has no name'}]"))
    if block["type"] == "image_generation_call" and isinstance(data := block.get("result"), str):
        return images.image_part(f"data:image/{block.get('output_format') or 'png'};base64,{data}")
    return Part("notice", shown(_spelled(clean(block))), brief(str(block["type"])))


def _spelled(value: Any) -> str:
    if isinstance(value, str):
        return value or '""'
    text = json_text(value)
    if len(text) in _INDENTED_SIZES:
        with suppress(msgspec.DecodeError, RecursionError):
            if len(indented := msgspec.json.format(text)) < _INDENTED_GROWTH_MAX * len(text):
                return indented
    return text
