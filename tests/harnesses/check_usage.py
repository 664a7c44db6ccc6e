"""What the real programs' forks copy or inherit counts once."""

from tapehead import Store, memory
from tapehead.transcripts import import_all
from tests.harnesses.conftest import only
from tests.harnesses.model import Reply
from tests.harnesses.programs import ClaudeCode, Codex


@only(ClaudeCode, Codex)
def test_a_fork_counts_only_its_own_tokens(harness, tmp_path):
    harness.say("First.", Reply("One.", tokens=42))
    original = harness.session
    harness.fork("Second.", Reply("Two.", tokens=100))
    import_all(harness.transcripts(), Store(tmp_path / "tapes"))
    totals = memory.usage(tmp_path / "tapes", by="session", on_warning=lambda text: None)
    assert {total.group: total.input + total.output for total in totals} == {original: 49, harness.session: 107}
