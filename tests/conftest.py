import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("soak", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# A shell's background jobs inherit an ignored SIGINT, and would pass that on to the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def transcripts():
    """A folder of real agent transcripts, which are other people's and so not in the repository."""
    default = Path(__file__).resolve().parents[2] / "shared" / "transcripts"
    folder = Path(os.environ.get("TAPEHEAD_TRANSCRIPTS", default))
    if not folder.is_dir():
        pytest.skip("set TAPEHEAD_TRANSCRIPTS to a folder of real transcripts")
    return folder
