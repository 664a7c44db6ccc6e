import os

import pytest

from tapehead.adapters.states import states
from tapehead.adapters.writers import writers

os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


@pytest.fixture
def restart():
    """Call it to forget all that this process has cached, as a new one would have."""

    def forget():
        writers.close_idle()
        states._reset()

    yield forget
    forget()
