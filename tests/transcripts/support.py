import tapehead
from tapehead.session import Session
from tapehead.transcripts import export, import_file
from tapehead.transcripts.scrubbed import MARKER


class Desk:
    """A source and its tape."""

    def __init__(self, folder, name="run"):
        self.source, self.tape = folder / f"{name}.jsonl", folder / f"{name}.tape"
        self.bad = {}

    def beside(self, name):
        return Desk(self.source.parent, name)

    def load(self, data, **options):
        self.source.write_bytes(data)
        self.bad = {}
        return import_file(self.source, self.tape, on_bad_line=self.bad.__setitem__, **options)

    def export(self):
        with tapehead.open(self.tape) as tape:
            return b"".join(export(tape))

    def frames(self, **filters):
        with tapehead.open(self.tape) as tape:
            return list(tape.replay(**filters))

    def context(self, at=None):
        with Session(self.tape, readonly=True) as session:
            return session.context(at=at)

    def request(self):
        context = self.context()
        return context.system, context.tools, context.messages

    def calls(self):
        with Session(self.tape, readonly=True) as session:
            return [(call.id, call.name, call.arguments, call.state) for call in session.calls()]

    def texts(self):
        """The text of each message in the context."""
        contents = [message.get("content") for message in self.context().messages]
        return [c if isinstance(c, str) else "|".join(b["text"] for b in c if "text" in b) for c in contents if c]

    def mask(self, secret, marker=MARKER):
        """What scrub does to the frames."""
        with tapehead.open(self.tape) as old:
            meta, frames = old.label.meta, list(old.replay(internal=True))
        self.tape.unlink()
        with tapehead.open(self.tape, "x", meta=meta, durability="buffered") as new:
            for frame in frames:
                new.copy_frame(tapehead.Frame(frame.seq, frame.time, frame.kind, frame.data.replace(secret, marker)))
