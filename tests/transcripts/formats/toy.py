"""A whole transcript format, for a harness that does not exist. Run as a program, it is tapehead with that format."""

import sys

from tapehead.cli import main
from tapehead.messages import Message
from tapehead.transcripts import Action, Format, Outcome, SessionInfo, register


class Toy(Format):
    name = "toy"
    dialect = "anthropic"
    notice_tags = (*Format.notice_tags, "psst")

    def recognises(self, record):
        return "toy" in record

    def events(self, record, tape, seq):
        match record:
            case {"toy": "human" | "robot" as who, "says": text}:
                role, content = "user" if who == "human" else "assistant", text
            case {"toy": "does", "ticket": ticket, "tool": tool, "to": target}:
                role, content = "assistant", [{"type": "tool_use", "id": ticket, "name": tool, "input": {"to": target}}]
            case {"toy": "did", "ticket": ticket, "says": text}:
                role, content = "user", [{"type": "tool_result", "tool_use_id": ticket, "content": text}]
            case _:
                return []
        return [Message(self.dialect, {"role": role, "content": content})]

    def session(self, record, key):
        return SessionInfo(record.get("game", ""), folder=record.get("room", ""))

    def action(self, name, arguments):
        return Action(files=[arguments["to"]]) if name == "paint" else Action(command=arguments["to"])

    def outcome(self, name, text, error):
        return Outcome(text.removeprefix("OOPS "), failed=text.startswith("OOPS "))


if __name__ == "__main__":
    register(Toy())
    sys.exit(main())
