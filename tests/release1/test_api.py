"""Every line of api.txt still holds. Names and optional arguments may be added."""

import builtins
import importlib
import importlib.metadata
import inspect
import pkgutil
import re
from inspect import Parameter
from operator import attrgetter

import pytest

import tapehead
from tapehead.interop.scrub import scrub
from tapehead.interop.transcripts import import_file
from tapehead.memory import Memory
from tapehead.session import Session, history
from tests.release1.support import EXTRAS, need, sections

SECTIONS = sections("api.txt")
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@pytest.fixture
def objects(store):
    """An object of each class, as a program gets it, since a class need not declare its objects' attributes."""
    memory = Memory("memory")
    hit = memory.recall("redis")[0]
    report = tapehead.verify("plain/damaged.tape")
    with (
        tapehead.open("plain/zstd.tape") as reader,
        tapehead.open("new.tape", "x") as writer,
        tapehead.open("plain/damaged.tape") as damaged,
        Session("sessions/openai.tape") as session,
        session.listen() as listener,
        session.streaming() as stream,
    ):
        with writer.batch() as batch:
            batch.append(b"one")
        with pytest.raises(tapehead.DamagedTapeError) as raised:
            list(damaged)
        stream.delta("Hello")
        stream.commit({"role": "assistant", "content": "Hello"})
        yield [
            *(reader, reader[0], reader.label, next(iter(reader.segments())), writer, batch, tapehead.Store("keyed")),
            *(report, report.damage[0], raised.value, tapehead.verify("plain/torn.tape").torn),
            tapehead.salvage("plain/zstd.tape", "copy.tape"),
            *(session, session.calls()[0], session.context(), listener, next(listener), stream),
            next(iter(history("sessions/anthropic.tape"))),
            *(memory, hit, hit.source, memory.handover(session="monday")),
            import_file("sources/events.jsonl", "events.tape"),
            scrub("copy.tape", ["absent"]),
        ]


def broken_arguments(found, recorded):
    """Says how a call that fitted the recorded arguments would now fail, or mean something else."""
    for position, old in enumerate(recorded):
        if old.kind in VARIADIC:
            if all(new.kind != old.kind for new in found):
                yield f"{old} is gone"
            continue
        new = next((new for new in found if new.name == old.name), None)
        if new is None:
            yield f"{old.name} is gone"
        elif new.kind not in (old.kind, Parameter.POSITIONAL_OR_KEYWORD):
            yield f"{old.name} is now {new.kind.description}"
        elif old.kind in POSITIONAL and found.index(new) != position:
            yield f"{old.name} has moved"
        elif old.default is not old.empty and new.default is new.empty:
            yield f"{old.name} has lost its default"
        elif old.default not in (old.empty, ...) and new.default != old.default:
            yield f"{old.name} now defaults to {new.default!r}"
    names = {old.name for old in recorded}
    for new in found:
        if new.name not in names and new.default is new.empty and new.kind not in VARIADIC:
            yield f"{new.name} is new and required"


def broken(module, line, objects):
    """Says how `module` breaks one line of the list."""
    word, name, inside = re.fullmatch(r"(class |def |async def |)([\w.]+)(?:\((.*)\))?", line).groups()
    top, _, member = name.partition(".")
    if not hasattr(module, top) or top not in getattr(module, "__all__", [top]):
        yield f"{top} is not exported"
    elif word == "class ":
        if not inspect.isclass(getattr(module, name)):
            yield "it is not a class"
        for base in inside.split(", ") if inside else ():
            found = (
                pkgutil.resolve_name(base) if "." in base else getattr(builtins, base, None) or getattr(module, base)
            )
            if not issubclass(getattr(module, name), found):
                yield f"it is not a {base}"
    elif word and member and not hasattr(getattr(module, top), member):
        yield "it is gone"
    elif word:
        function = attrgetter(name)(module)
        if inspect.iscoroutinefunction(function) != (word == "async def "):
            yield "it has changed between plain and async"
        recorded = inspect.signature(eval(f"lambda {inside}: None"))
        found = list(inspect.signature(function).parameters.values())[1 if member else 0 :]
        yield from broken_arguments(found, list(recorded.parameters.values()))
    elif member:
        mine = [value for value in objects if isinstance(value, getattr(module, top))]
        if not mine or not all(hasattr(value, member) for value in mine):
            yield "it is gone" if mine else f"no call gave a {top}"


@pytest.mark.parametrize(("name", "extra", "lines"), SECTIONS, ids=[name for name, *_ in SECTIONS])
def test_a_module_keeps_its_names_and_arguments(name, extra, lines, request):
    need(*extra.split())
    module = importlib.import_module(name)
    objects = [] if extra else request.getfixturevalue("objects")
    assert lines
    assert [f"{line}: {why}" for line in lines for why in broken(module, line, objects)] == []


def test_the_extras_are_still_offered():
    assert set(EXTRAS) <= set(importlib.metadata.metadata("tapehead").get_all("Provides-Extra"))
