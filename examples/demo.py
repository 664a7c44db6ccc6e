"""Records a run, kills its writer, tears the tail, flips a bit, and gets every acknowledged frame back."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tapehead

STEPS = 200_000


def record(path: str) -> None:
    """An agent that never stops, and prints a frame's number now and then, once append has returned it."""
    with tapehead.open(path, "a") as tape:
        while True:
            step = len(tape)
            message = {"step": step, "role": "tool", "content": f"{step * 7919 % 1000} tests passed in src/app"}
            if tape.append_json(message, kind="message") % 1000 == 0:
                print(step, flush=True)


def record_and_kill(path: str) -> int:
    with subprocess.Popen([sys.executable, __file__, path], stdout=subprocess.PIPE) as agent:
        assert agent.stdout is not None
        acknowledged = next(step for step in map(int, agent.stdout) if step >= STEPS) + 1
        agent.kill()
    return acknowledged


def tear(path: str) -> None:
    """Leave the first part of one more write, as a power cut would."""
    with tapehead.open(path, "a", compression=None) as tape:
        whole = tape.size
        tape.append(b"a message that was never acknowledged " * 4)
    os.truncate(path, whole + 100)


def flip_and_heal(path: str) -> None:
    """Change one bit in the middle of the file, as a failing disk would, and restore it from the tape's parity."""
    sound = Path(path).read_bytes()
    changed = bytearray(sound)
    changed[len(sound) // 2] ^= 0x10
    Path(path).write_bytes(changed)
    print(f"flip     one bit of byte {len(sound) // 2:,}")

    report = tapehead.verify(path)
    print(f"verify   {report.status}: {sum(len(damage.lost) for damage in report.damage):,} frames cannot be read")

    start = time.perf_counter()
    healed = tapehead.heal(path)
    took = (time.perf_counter() - start) * 1000
    if Path(path).read_bytes() != sound:
        sys.exit(f"The bit was not restored: {healed}")
    print(f"heal     {tapehead.verify(path).status} again in {took:,.0f} ms: the file is as it was, byte for byte")


def rate(frames: int, since: float) -> str:
    seconds = time.perf_counter() - since
    return f"in {seconds * 1000:,.0f} ms ({frames / seconds:,.0f} frames/s)"


def main(path: str) -> None:
    start = time.perf_counter()
    acknowledged = record_and_kill(path)
    print(f"record   {acknowledged:,} frames acknowledged {rate(acknowledged, start)}, then kill -9")
    tear(path)
    print("tear     100 bytes of an unfinished write at the end of the file")

    start = time.perf_counter()
    report = tapehead.verify(path)
    assert report.torn is not None
    print(f"verify   {report.status} at byte {report.torn.offset:,}; checked {rate(report.frames, start)}")

    start = time.perf_counter()
    report = tapehead.recover(path)
    took = (time.perf_counter() - start) * 1000
    print(f"recover  {report.status}, with {report.repairs} repair appended, in {took:,.0f} ms: it reads only the tail")

    flip_and_heal(path)

    start = time.perf_counter()
    with tapehead.open(path) as tape:
        steps = [frame.json()["step"] for frame in tape]
        print(f"replay   {len(steps):,} messages parsed {rate(len(steps), start)}")
        print(f"\n{tape[-2]}\n{tape[-1]}\n")
    if len(steps) < acknowledged or steps != list(range(len(steps))):
        sys.exit("Frames were lost.")
    print("Every acknowledged frame is there, in order.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        record(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        main(os.path.join(folder, "run.tape"))
