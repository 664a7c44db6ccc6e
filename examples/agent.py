"""A small agent with a shell tool, for any server that speaks OpenAI's Chat Completions.

    pip install ".[openai]"
    export OPENAI_API_KEY=...
    python examples/agent.py --model NAME "How much space do my logs take?"
    python examples/agent.py --model NAME --base-url http://localhost:11434/v1 "..."

Every command waits for your approval. Stop the agent however you like, kill -9 too, and run it again
without a prompt: it goes on from where the tape stops, and runs no command twice.
"""

import argparse
import os
import subprocess
import sys

import openai

from tapehead import TapeError
from tapehead.session import Session, run
from tapehead.session.clients.openai import BrokenStreamError, chat

SYSTEM = (
    "You help with work on the user's machine through the shell tool. "
    "If a command may have run before an interruption, check its effects before you repeat it."
)
SHELL = {
    "type": "function",
    "function": {
        "name": "shell",
        "description": "Run a command with /bin/sh. Returns its output and exit status.",
        "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
    },
}
OUTPUT_MAX = 20_000


def shell(command):
    done = subprocess.run(
        command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=300
    )
    return f"{done.stdout[-OUTPUT_MAX:].decode(errors='replace')}[exit status {done.returncode}]"


def approve(call):
    """Yes runs it and no refuses it. With nobody there to answer, it waits on the tape."""
    print(f"\n{call.name} {call.arguments!r}\nRun it? [y/N] ", end="", flush=True)
    answer = sys.stdin.readline()
    return answer.strip().lower() in ("y", "yes") if answer else None


def printing(model):
    def ask(context, delta):
        def show(chunk):
            delta(chunk)
            text = "".join(choice.delta.content or "" for choice in chunk.choices)
            print("".join(c for c in text if c.isprintable() or c in "\n\t"), end="", flush=True)

        return model(context, show)

    return ask


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prompt", nargs="?", help="leave it out to resume")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", help="default: $OPENAI_BASE_URL, or OpenAI's own")
    parser.add_argument("--tape", default="agent.tape")
    args = parser.parse_args()
    if not args.prompt and not os.path.exists(args.tape):
        parser.error(f"there is no {args.tape} to resume, so give a prompt")

    client = openai.OpenAI(base_url=args.base_url, api_key=os.environ.get("OPENAI_API_KEY") or "none")
    with Session(args.tape, dialect="openai") as s:
        s.configure(system=SYSTEM, tools=[SHELL])
        if args.prompt:
            for call in s.context().pending:
                s.result(call, "The user moved on without approving this call, so it was not run.", error=True)
            s.add({"role": "user", "content": args.prompt})
        context = run(s, printing(chat(client, args.model)), {"shell": shell}, approve)
    print()
    if context.pending:
        print("A command is waiting for approval. Run again to decide.", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("\nInterrupted. Run again without a prompt to resume.", file=sys.stderr)
        sys.exit(130)
    except (TapeError, BrokenStreamError, openai.OpenAIError) as error:
        sys.exit(f"{error}")
