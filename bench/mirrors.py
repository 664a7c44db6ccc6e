"""A mirror's requests, bytes, memory and rate, on a folder and on MinIO, which must be on the PATH.

python -m bench.mirrors [folder] [minio] [--syncs 10000] [--tapes 10000] [--megabytes 1000] [--repeats 3]
"""

import argparse
import contextlib
import os
import statistics
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import tapehead
from bench.common import MEASURED, keep_bytecode, run
from tapehead.engine.mirror import objects
from tests.engine.mirror import minio
from tests.query import servers

# A plain copy in a process of its own. It syncs a local file that it makes, as push and pull do.
COPY = MEASURED.replace(
    "from tapehead.cli import main\nstatus = main(sys.argv[1:])",
    """import fsspec, os
how, source, target = sys.argv[1:]
getattr(fsspec.core.url_to_fs(target if how == "put_file" else source)[0], how)(source, target)
status = "://" not in target and os.fsync(os.open(target, os.O_RDONLY)) or 0""",
)


@contextlib.contextmanager
def counted_folder():
    """A list that gains an entry for each call on a folder mirror."""
    requests = []

    def counted(name):
        real = getattr(objects.Folder, name)
        return mock.patch.object(objects.Folder, name, lambda *given: (requests.append(name), real(*given))[1])

    with counted("create"), counted("read"), counted("names"), counted("keys"), counted("delete"):
        yield requests


def cost(requests, work):
    requests.clear()
    work()
    return len(requests)


def syncs(mirror, scratch, requests, count):
    path, costs = scratch / "synced.tape", Counter()
    with tapehead.open(path, "a", mirror=mirror) as tape:
        for _ in range(count):
            tape.append(os.urandom(500))
            costs[cost(requests, tape.sync)] += 1
    print(f"{count:,} syncs, by their requests: {dict(costs)}")
    print(f"a pull after them: {cost(requests, lambda: tapehead.pull(mirror, scratch / 'pulled'))} requests")
    assert (scratch / "pulled" / path.name).read_bytes() == path.read_bytes()


def unchanged(mirror, scratch, requests, count):
    (folder := scratch / "many").mkdir()
    for number in range(count):
        with tapehead.open(folder / f"{number}.tape", "x") as tape:
            tape.append(b"hello")
    tapehead.push(folder, mirror)
    print(f"pushing {count:,} unchanged tapes: {cost(requests, lambda: tapehead.push(folder, mirror))} requests")


def large(root, scratch, requests, megabytes, repeats, directly):
    """Within `directly()`, nothing that counts requests slows them."""
    path = scratch / "large.tape"
    with tapehead.open(path, "x", durability="buffered", compression=None) as tape:
        tape.extend(os.urandom(10_000) for _ in range(megabytes * 100))
    rates, peaks = {"push": [], "pull": []}, Counter()
    # Nothing is deleted or overwritten meanwhile. Whichever came next would get the freed pages, and be twice as fast.
    for repeat in range(repeats):
        mirror, plain, back = f"{root}/{repeat}", f"{root}-plain-{repeat}.tape", scratch / f"back-{repeat}"
        back.mkdir()
        for name, ours, theirs in [
            ("push", ["push", path, "--to", mirror], ["put_file", path, plain]),
            ("pull", ["pull", mirror, "--into", back], ["get_file", plain, back / "plain"]),
        ]:
            with directly():
                done, peer = run(*ours), run(*theirs, program=COPY)
            rates[name].append(peer.seconds / done.seconds)
            peaks[name] = max(peaks[name], done.peak)
        assert (back / path.name).stat().st_size == path.stat().st_size
    for name, ratios in rates.items():
        rate = statistics.median(ratios)
        print(f"{name} of {megabytes:,} MB: {rate:.2f} times a plain copy's rate, in {peaks[name] / 1e6:.0f} MB")
    with tapehead.open(path, "a", compression=None) as tape:
        tape.append(os.urandom(1000))
    store = objects.open_objects(mirror)
    before, count = set(store.keys()), cost(requests, lambda: tapehead.push(path, mirror))
    sent = sum(len(store.read(key)) for key in set(store.keys()) - before)
    print(f"a push of 1,000 more bytes of it: {sent:,} bytes in {count} requests")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=["folder", "minio"])
    for name, default in {"syncs": 10_000, "tapes": 10_000, "megabytes": 1000, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="0 leaves that part out")
    given = parser.parse_args()
    for store in given.stores:
        print(f"On {store}:")
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            keep_bytecode(scratch)
            if store == "minio":
                address = stack.enter_context(minio.server())
                root, requests = "s3://tapes", stack.enter_context(minio.bucket(address)).requests
                directly = partial(servers.bucket_at, f"http://{address}")
            else:
                directly = contextlib.nullcontext
                root, requests = scratch / "mirrors", stack.enter_context(counted_folder())
            if given.syncs:
                syncs(f"{root}/syncs", scratch, requests, given.syncs)
            if given.tapes:
                unchanged(f"{root}/many", scratch, requests, given.tapes)
            if given.megabytes and given.repeats:
                large(f"{root}/large", scratch, requests, given.megabytes, given.repeats, directly)


if __name__ == "__main__":
    main()
