"""What `sessions` and `usage` cost on a large store: `python -m bench.archive [--sessions 5000]`.

Each session is a Claude Code transcript of 40 responses, and every tenth is a fork of the one before it. Commands run
as new processes, and the median of five counts.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

import tapehead
from bench.common import keep_bytecode, run
from tapehead.transcripts import import_into

RESPONSES = 40
START = 1_770_000_000
COMMANDS = (["sessions"], ["sessions", "--json"], ["usage"], ["usage", "--by", "session", "--json"])


def transcript(number: int) -> str:
    original = number - 1 if number % 10 == 9 else number
    used = {"input_tokens": 10, "output_tokens": 90, "cache_read_input_tokens": 20_000}
    lines = []
    for turn in range(RESPONSES):
        name = f"{original}-{turn}"
        call = {"type": "tool_use", "id": name, "name": "Edit", "input": {"file_path": f"src/file{turn % 8}.py"}}
        asked = [{"type": "tool_result", "tool_use_id": f"{original}-{turn - 1}"}] if turn else f"Do task {number}"
        for message in (
            {"role": "user", "content": asked},
            {"role": "assistant", "content": [call], "id": name, "model": "claude-sonnet-4-5", "usage": used},
        ):
            record = {"type": message["role"], "sessionId": f"s{number}", "cwd": "/srv/shop", "message": message}
            lines.append(json.dumps(record | {"timestamp": START + original * 3600 + turn * 60}) + "\n")
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=5000)
    count = parser.parse_args().sessions
    with tempfile.TemporaryDirectory() as folder:
        keep_bytecode(scratch := Path(folder))
        os.environ["TAPEHEAD_HOME"] = root = str(scratch / "store")
        for number in range(count):
            (path := scratch / f"s{number}.jsonl").write_text(transcript(number))
            import_into(path, tapehead.Store(root))
            path.unlink()
        first = run("usage", "--json")
        assert sum(row["output"] for row in first.rows) == (count - count // 10) * RESPONSES * 90
        assert len(run("sessions", "--json").rows) == count
        print(f"| command, on {count:,} sessions | seconds |\n| --- | ---: |\n| the first | {first.seconds:.2f} |")
        for command in COMMANDS:
            taken = statistics.median(run(*command, quiet=True).seconds for _ in range(5))
            print(f"| `{' '.join(command)}` | {taken:.2f} |")


if __name__ == "__main__":
    main()
