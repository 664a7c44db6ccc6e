"""Opens a session from a copy: one in a mirror, or one that may trail its original."""

from tapehead import Reader
from tapehead.engine import StrPath, local_name
from tapehead.messages import RUNNABLE
from tapehead.session import calls, frames
from tapehead.session.recorder import Recorder


def fetch(path: str, mirror: StrPath) -> None:
    from tapehead.engine.shipping import catch_up_to_read

    catch_up_to_read(local_name(path), mirror)


def follows_conflict(tape: Reader) -> bool:
    """Whether the tape has just come from a mirror in place of a file with other frames, which may tell of tools."""
    from tapehead.engine.shipping import was_set_aside

    return was_set_aside(tape.path, tape.label.id, len(tape))


def distrust(recorder: Recorder) -> None:
    """Mend every open call to `unknown`, those that have left the context too. The original may have run any."""
    every = calls.every_call(recorder.tape, None, recorder.on_damage).by_key
    idle = [call.key for call in every.values() if call.state in RUNNABLE]
    if keys := [*idle, *recorder.writable()[0].calls.pending()]:
        recorder.change(frames.MEND, dict.fromkeys(keys, "unknown"))
        recorder.writer().sync()
