"""Runs an agent once for each of its steps, with kill -9 at that step, and resumes it.

It is a process of its own, so that it has no threads when it forks: python -m tests.session.crashes URL FOLDER
"""

import itertools
import os
import signal
import sys
import traceback
from pathlib import Path

from tapehead.session import Session, run
from tests.session.clients import TOOLS, client_for, model_for
from tests.session.speak import DIALECTS, user


def agent(folder, dialect, model, step):
    class Watched(Session):
        def add(self, *args, **options):
            seq = super().add(*args, **options)
            step("after a message")
            return seq

        def dispatch(self, call):
            step("before dispatch")
            return super().dispatch(call)

        def result(self, *args):
            seq = super().result(*args)
            step("after a result")
            return seq

    def touch(name):
        step("after dispatch")
        with open(folder / "effects", "a") as effects:
            effects.write(f"{name}\n")
        step("after the side effect")
        return f"touched {name}"

    def ask(context, delta):
        deltas = itertools.count()

        def on_delta(chunk):
            delta(chunk)
            if next(deltas) == 2:
                step("while streaming")

        reply = model(context, on_delta)
        step("before the commit")
        return reply

    with Watched(folder / "run.tape", dialect=dialect) as s:
        s.configure(system="Be brief.", tools=TOOLS[dialect])
        if not s.context().messages:
            s.add(user("Touch a, b and c."))
        run(s, ask, {"touch": touch})


def die_at(fatal, folder):
    steps = itertools.count()

    def step(name):
        if next(steps) == fatal:
            (folder / "killed").write_text(name)
            os.kill(os.getpid(), signal.SIGKILL)

    return step


def crash_everywhere(root, dialect, model):
    steps = []
    (root / "whole").mkdir(parents=True)
    agent(root / "whole", dialect, model, steps.append)
    for fatal in range(len(steps)):
        folder = root / str(fatal)
        folder.mkdir()
        if (child := os.fork()) == 0:
            try:
                agent(folder, dialect, model, die_at(fatal, folder))
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        agent(folder, dialect, model, lambda name: None)


if __name__ == "__main__":
    for dialect, stream in itertools.product(DIALECTS, (True, False)):
        model = model_for(dialect, client_for(dialect, sys.argv[1]), stream)
        crash_everywhere(Path(sys.argv[2]) / f"{dialect}-{stream}", dialect, model)
