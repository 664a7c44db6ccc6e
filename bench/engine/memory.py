"""Peak memory of one read, in a fresh process, over what its imports took."""

import resource
import subprocess
import sys
from pathlib import Path


def peak_megabytes(action: str, path: Path) -> float:
    """`action` is "verify", or the name of the store to replay."""
    command = [sys.executable, "-m", __name__, action, str(path)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def _peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux ru_maxrss starts at the parent's.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def _main(action: str, path: str) -> None:
    import tapehead
    from bench.engine.stores import STORES

    before = _peak_bytes()
    if action == "verify":
        assert tapehead.verify(path).status == "intact"
    else:
        with next(store for store in STORES if store.name == action).replay(Path(path)) as records:
            for _ in records:
                pass
    print((_peak_bytes() - before) / 1e6)


if __name__ == "__main__":
    _main(*sys.argv[1:])
