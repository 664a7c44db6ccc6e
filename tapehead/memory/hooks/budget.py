"""What the hooks cost the model's context, component by component."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tapehead.memory import index
from tapehead.memory.home import Home
from tapehead.memory.hooks import injection
from tapehead.memory.hooks.injection import CHROME, Piece
from tapehead.memory.item import RefusedError
from tapehead.memory.location import seen_from
from tapehead.memory.memories import own_session
from tapehead.memory.text import tokens


class Component(NamedTuple):
    component: str
    items: int
    chars: int
    tokens: int  # an estimate


class Cost(NamedTuple):
    components: list[Component]

    @property
    def chars(self) -> int:
        return sum(component.chars for component in self.components)

    @property
    def tokens(self) -> int:
        return sum(component.tokens for component in self.components)

    def to_json(self) -> dict[str, Any]:
        total = {"chars": self.chars, "tokens": self.tokens}
        return {"components": [component._asdict() for component in self.components], "total": total}


class Budget(NamedTuple):
    session_start: Cost
    prompt: Cost
    sample: str  # the prompt that was tried

    def to_json(self) -> dict[str, Any]:
        return {"session_start": self.session_start.to_json(), "prompt": self.prompt.to_json()}


def measure(home: Home, prompt: str | None, tape: str | None, session: str | None) -> Budget:
    home = seen_from(home, None)
    context = [] if tape is None else _context(tape)
    start = _injected(injection.session_start(home, None), "decisions", "handover")
    if prompt is None:
        prompt = index.read(home, index.Index.newest_text, injection.HOOK_SECONDS, quiet=True)
    recalled = _injected(injection.prompt(home, prompt, own_session(home, session)), "recall")
    return Budget(Cost(context + start), Cost(context + recalled), prompt)


def _injected(pieces: list[Piece], *names: str) -> list[Component]:
    found = [_component(name, [piece.text for piece in pieces if piece.component == name]) for name in names]
    return [*found, _component(CHROME, [piece.text for piece in pieces if piece.component == CHROME])._replace(items=0)]


def _context(path: str) -> list[Component]:
    """The text of a session's next request. Images and ciphertext are not counted."""
    from tapehead.messages import json_text, text_of
    from tapehead.session import Session, describe_context

    with Session(path, readonly=True) as session:
        if session.dialect is None:
            raise RefusedError("holds no session.", path, hint="Name an imported transcript or a Session's tape.")
        request = session.context()
    messages = (
        "".join(item.text if item.arguments is None else json_text(item.arguments) for item in items)
        for _, items in describe_context(request)
    )
    return [
        _component("system", [text_of(request.system)] if request.system else []),
        _component("tools", map(json_text, request.tools)),
        _component("messages", messages),
    ]


def _component(name: str, texts: Iterable[str]) -> Component:
    listed = list(texts)
    whole = "".join(listed)
    return Component(name, len(listed), len(whole), tokens(whole))
