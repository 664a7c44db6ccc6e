"""Real agents with a side effect, killed at random moments and resumed from the mirror on an empty disk.

In a third of the rounds two race, and in half requests fail or time out, before or after they land. The long runs:
python -m tests.engine.mirror.rounds folder 1000, and the same with minio, which must be on the PATH.
"""

import contextlib
import errno
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from pathlib import Path

import tapehead
from tapehead.engine.mirror import objects, open_objects
from tapehead.messages import RUNNABLE
from tapehead.session import Session
from tests.engine.mirror import minio
from tests.session.speak import assistant

ROUNDS_A_TAPE = 25
READ_TIMEOUT = 0.5
DIVERGED, FAILED = 3, 4


class Faults:
    """Wraps an S3 server, and spoils its `next` requests in the ways listed, and a `share` of the others."""

    def __init__(self, one_at_a_time=True):
        """moto tests If-None-Match and then writes, so it is atomic only `one_at_a_time`."""
        self.share, self.count, self._random = 0, Counter(), random.Random(0)
        self.next, self._lock = [], threading.Lock() if one_at_a_time else contextlib.nullcontext()

    def wrap(self, application):
        from werkzeug.wrappers import Request, Response

        @Request.application
        def faulty(request):
            fault = self._random.random() < self.share and self._random.choice(["503", "landed, 503", "timeout"])
            fault = self.next.pop(0) if self.next else fault
            self.count[fault] += 1
            response = None
            if fault == "503":
                request.get_data()
            else:
                with self._lock:
                    response = Response.from_app(application, request.environ, buffered=True)
            if fault == "timeout":
                time.sleep(READ_TIMEOUT + 0.1)
            elif fault:
                response = Response("<Error><Code>ServiceUnavailable</Code></Error>", 503)
            return response

        return faulty


def note(path, line):
    with open(path, "ab", buffering=0) as file:
        file.write(f"{line}\n".encode())


def die_in(seconds):
    """Nothing handles this signal, so it ends the process as kill -9 does."""
    signal.setitimer(signal.ITIMER_REAL, seconds + 1e-5)


def agent(path, mirror, logs, environment, faulty, life, ready):
    os.environ.clear()
    os.environ.update(environment)
    if "://" in mirror:
        import s3fs

        s3fs.S3FileSystem.read_timeout = READ_TIMEOUT
        open_objects(mirror).require_atomic()
    elif faulty:
        create = objects.Folder.create

        def failing(*arguments):
            chance = random.random()
            created = chance > 0.01 and create(*arguments)
            if chance < 0.02:
                raise OSError(errno.ETIMEDOUT, "timed out")
            return created

        objects.Folder.create = failing
    ready.wait()
    steps, share = life
    began = time.monotonic()
    if not steps:
        die_in(share * (0.3 if "://" in mirror else 0.03))  # while it opens
    try:
        session = Session(path, "openai", mirror=mirror)
        while True:
            if calls := [call for call in session.last_calls() if call.state in RUNNABLE]:
                session.dispatch(calls[0])
                note(logs / "effects", f"{path.name} {calls[0].id}")
                seq = session.result(calls[0], "done")
            else:
                seq = session.add(assistant("openai", calls=[uuid.uuid4().hex]))
            session.tape.sync()
            note(logs / "synced", f"{path.name} {seq} {session.tape[seq].data.hex()}")
            if (steps := steps - 1) == 0:
                die_in(share * 2 * (time.monotonic() - began))  # so a slow machine changes little
            began = time.monotonic()
    except tapehead.WriterFailedError as error:
        os._exit(DIVERGED if isinstance(error, tapehead.TapeDivergedError) else FAILED)


def run(mirror, folder, rounds, faults=None):
    """It raises if an effect happened twice or a synced frame is lost, and returns counts of what happened."""
    context, chance, seen = multiprocessing.get_context("forkserver"), random.Random(0), Counter()
    context.set_forkserver_preload(["tapehead.session", "tapehead.engine.shipping", "s3fs", "pytest"])
    for name in ("effects", "synced"):
        (folder / name).touch()
    for number in range(rounds):
        machines, faulty = 1 + (number % 3 == 1), number % 2
        if faults:
            faults.share = 0.1 * faulty
        ready, agents = context.Barrier(machines), []
        for machine in range(machines):
            path = folder / "disks" / str(machine) / f"{number // ROUNDS_A_TAPE}.tape"
            life = chance.randrange(7), chance.random()
            agents.append(
                context.Process(target=agent, args=(path, mirror, folder, dict(os.environ), faulty, life, ready))
            )
            agents[-1].start()
        for process in agents:
            process.join()
            seen[{-signal.SIGALRM: "killed", DIVERGED: "diverged", FAILED: "failed"}[process.exitcode]] += 1
        shutil.rmtree(folder / "disks", ignore_errors=True)
    if faults:
        faults.share = 0
        seen += Counter({fault: count for fault, count in faults.count.items() if fault})
    return seen + check(mirror, folder)


def check(mirror, folder):
    frames, states = {}, {}
    for result in tapehead.pull(mirror, folder / "pulled"):
        name = os.path.basename(result.path)
        assert (result.status, tapehead.verify(result.path).status) == ("done", "intact")
        with Session(result.path, readonly=True) as session:
            frames |= {f"{name} {frame.seq} {frame.data.hex()}": None for frame in session.tape}
            states |= {f"{name} {call.id}": call.state for call in session.calls()}
    effects, synced = ((folder / name).read_text().splitlines() for name in ("effects", "synced"))
    assert len(effects) == len(set(effects)), "an effect happened twice"
    assert all(states[effect] not in RUNNABLE for effect in effects), "an effect could happen again"
    assert frames.keys() >= set(synced), "a synced frame is lost"
    return Counter(effects=len(effects), synced=len(synced))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1] == "minio":
            faults = Faults(one_at_a_time=False)
            with minio.server() as address, minio.bucket(address, faults.wrap):
                print(dict(run("s3://tapes/agents", Path(scratch), int(sys.argv[2]), faults)))
        else:
            print(dict(run(f"{scratch}/mirror", Path(scratch), int(sys.argv[2]))))
