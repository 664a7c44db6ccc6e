"""The text that the hooks inject. `budget` measures these same pieces."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec

from tapehead.engine import disk
from tapehead.format import encodable
from tapehead.memory import index
from tapehead.memory.handover import QUICK_COUNT, Handover, for_session_start
from tapehead.memory.home import Home
from tapehead.memory.index import Index, Span
from tapehead.memory.item import KINDS, Item, Source
from tapehead.memory.recalled import CLOSE, OPEN, hit_line
from tapehead.memory.text import PER_TOKEN, excerpt, one_line, tokens, weight

# Under what the harnesses let a hook inject: 2,500 tokens, or 10,000 characters at four to a token.
TOKENS_MAX = 2400
CHROME = "chrome"  # the component that is no item: tags, headings and hints
# How long a hook may index before it leaves the rest to the next hook, recall or worker.
HOOK_SECONDS = 2.0
_PROMPT_SECONDS = 0.05
_PROMPT_WAIT_SECONDS = 0.25  # for an index that another process is writing

_HANDOVER_SHARE = 0.4  # of the room, which standing decisions cannot take
_HITS = 5
_HIT_SIZE = 400


class Piece(msgspec.Struct):
    component: str
    text: str
    source: Source | None = None


def joined(pieces: list[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def program() -> list[str]:
    """How to run this installation of tapehead, whatever is on the PATH."""
    script = os.path.join(os.path.dirname(sys.executable), "tapehead")
    return [script] if disk.can_run(script) else [sys.executable, "-P", "-m", "tapehead"]


def _framed(pieces: list[Piece]) -> list[Piece]:
    """The block for the start of a session, with the line that teaches `remember`."""
    import shlex

    name = shlex.join(program())  # the agent's shell may not have the hook's PATH: Codex starts a login shell
    hint = (
        f'To keep something for later sessions, run: {name} remember "TEXT" --kind decision|fix|note '
        '[--supersedes ID]. "recall QUERY" searches, "recall --around ID" reads around a hit, '
        'and "handover --session --session-id ID" gives a whole handover.'
    )
    block = [Piece(CHROME, OPEN), *pieces, Piece(CHROME, CLOSE + "\n")] if pieces else []
    return [*block, Piece(CHROME, hint)]


def session_start(home: Home, resumed: str | None, unkept: Sequence[Span] = ()) -> list[Piece]:
    """The standing decisions, and the handover of the session that is resumed or else those of the latest work.

    `resumed` is empty if the session goes on from one that cannot be told.
    """
    handovers, (found, more) = index.read(
        home,
        lambda found: (for_session_start(found, resumed, list(unkept)), _decisions(found)),
        HOOK_SECONDS,
        warnings_of=lambda result: {path: told for each in result[0] for path, told in each.warnings().items()},
    )
    # Those sessions' decisions lead the standing ones, and are not given twice.
    listed = list(dict.fromkeys([item for each in handovers for item in each.decisions] + found))
    decisions = Handover("", listed, [], [], (more + len(found) - len(listed), 0, 0))
    handovers = [
        each._replace(title=f"Handover. {each.title}".rstrip(), decisions=[], left_out=(0, *each.left_out[1:]))
        for each in handovers
    ]
    if listed and not handovers[0].items() and handovers[0].title != "Handover.":
        decisions = decisions._replace(title=f"{handovers[0].title}; it left only decisions.")

    room = TOKENS_MAX - tokens(joined(_framed([Piece(CHROME, "")])))
    decisions = decisions.fit(room - sum(tokens(each.text()) for each in _fit(handovers, int(room * _HANDOVER_SHARE))))
    parts = [
        ("decisions", decisions),
        *(("handover", each) for each in _fit(handovers, room - tokens(decisions.text()))),
    ]
    return _framed(
        [
            Piece(component, line.text, line.item.source) if line.item else Piece(CHROME, line.text)
            for component, part in parts
            for line in part.lines()
        ]
    )


def _decisions(found: Index) -> tuple[list[Item], int]:
    decisions, more = found.standing("decision", limit=QUICK_COUNT)
    return _of_this_project(found, decisions), more


def _of_this_project(found: Index, items: list[Item]) -> list[Item]:
    """Only release 1's shared store is sifted. The memories and messages in any other were put there on purpose."""
    elsewhere = found.sessions_elsewhere() if found.home.is_shared else set()
    return [item for item in items if item.session not in elsewhere]


def _fit(handovers: list[Handover], room: int) -> list[Handover]:
    """Each gets an equal share of the tokens, and what a small one leaves goes to the others."""
    fitted = list(handovers)
    for done, at in enumerate(sorted(range(len(fitted)), key=lambda at: len(fitted[at].items()))):
        fitted[at] = fitted[at].fit(room // (len(fitted) - done))
        room -= tokens(fitted[at].text())
    return fitted


def prompt(home: Home, text: str, session: str | None) -> list[Piece]:
    """What the store has on a prompt. The user is waiting, so an index that is not ready gives nothing."""
    text = encodable(text)
    if not (topic := index.topic(text)):
        return []

    def lines(found: Index) -> list[Piece]:
        deadline = time.monotonic() + _PROMPT_SECONDS
        if not found.update_memories(deadline):
            return []  # what is unread might archive or supersede a hit
        found.update_if_new_tapes(deadline)
        hits = _of_this_project(found, found.bearing(topic, session and encodable(session), 2 * _HITS))
        hits = _worth_saying(hits, text)[:_HITS]
        return [
            Piece("recall", hit_line(hit, found.title(hit), excerpt(hit.text, topic, _HIT_SIZE)), hit.source)
            for hit in hits
        ]

    try:
        found = index.use(home, lines, renew=False, wait=_PROMPT_WAIT_SECONDS)
    except index.UnusableError:
        return []
    room = TOKENS_MAX * PER_TOKEN - weight(OPEN + CLOSE)
    pieces = [piece for piece in found if (room := room - weight(piece.text)) >= 0]
    return [Piece(CHROME, OPEN), *pieces, Piece(CHROME, CLOSE)] if pieces else []


def _worth_saying(hits: list[Item], prompt: str) -> list[Item]:
    """Without superseded memories, and without messages that are bare or only repeat the prompt or a memory."""
    repeated = [one_line(hit.text).casefold().rstrip(".") for hit in hits if hit.kind in KINDS]
    repeated = [text for text in repeated if text.count(" ") > 1]  # a word or two may be there by chance

    def is_worth_it(hit: Item) -> bool:
        if hit.kind in KINDS:
            return hit.superseded_by is None
        if hit.text == prompt.strip() or (hit.kind == "user" and index.is_bare(hit.text)):
            return False
        return not any(map(one_line(hit.text).casefold().count, repeated))

    return list(filter(is_worth_it, hits))


def note_shown(home: Home, session: str | None, pieces: list[Piece], *, anew: bool) -> None:
    """Keep these from coming again. With `anew`, the session has lost its context, and all else may come again."""
    sources = [piece.source for piece in pieces if piece.source]
    if session and (sources or anew):
        with suppress(index.UnusableError):  # they will come once more
            note = partial(Index.note_shown, session=encodable(session), sources=sources, anew=anew)
            index.use(home, note, renew=False, wait=_PROMPT_WAIT_SECONDS)
