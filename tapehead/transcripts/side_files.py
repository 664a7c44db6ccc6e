"""The files that a harness keeps beside a transcript, such as large results. They go on the transcript's tape."""

import base64
import os
from collections.abc import Iterator, Mapping

import tapehead
from tapehead import Frame, Reader
from tapehead.engine import OnDamage, disk
from tapehead.format import FRAME_SIZE_MAX, jsontext
from tapehead.transcripts import scrubbed
from tapehead.transcripts.errors import SourceError
from tapehead.transcripts.formats import Format
from tapehead.transcripts.parts import FILE, skip_damage


def keep(
    source: str, path: str, format: Format, lock_timeout: float, known: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Append the side files that the tape at `path` lacks, and return each one's stamp.

    `known` is what the last call returned, if the tape has gained no side file since.
    """
    if not (folder := format.side_folder(source)) or not disk.is_folder(folder):
        return {}
    own_tapes = {os.fspath(child) for child in format.subagents(source)}
    # A link could lead anywhere, and what it leads to is not the harness's.
    files = [file for file in disk.files_under(folder) if disk.is_file(file) and not disk.is_link(file)]
    stamps = {os.path.relpath(file, folder): settled_stamp(file) for file in sorted(files) if file not in own_tapes}
    if not (changed := [name for name, stamp in stamps.items() if not stamp or stamp != (known or {}).get(name)]):
        return stamps
    with (
        tapehead.open(path, "a", durability="buffered", lock_timeout=lock_timeout) as writer,
        tapehead.open(path) as tape,
    ):
        stored = newest(tape, skip_damage) if known is None or known.keys() & changed else {}
        # With a time of its own, the frame would make an old session look active.
        time = next((frame.time for frame in tape.replay(reverse=True, on_damage=skip_damage)), None)
        for name in changed:
            payload = _payload(folder, name)
            old = tape[stored[name]].data if name in stored else b""
            if old != payload and not scrubbed.covers(old, payload):
                writer.append(payload, kind=FILE, time=time)
    return stamps


def settled_stamp(path: str) -> str:
    """A file's stamp, or nothing if it could still change and keep that stamp."""
    return "" if disk.is_fresh(status := disk.status_of(path)) else disk.stamp(status)


def _payload(folder: str, name: str) -> bytes:
    data = disk.read_file(path := os.path.join(folder, name), FRAME_SIZE_MAX)
    try:
        payload = jsontext.dumps({"path": name, "text": data.decode()})
    except UnicodeDecodeError:
        payload = jsontext.dumps({"path": name, "base64": base64.b64encode(data).decode()})
    if len(payload) > FRAME_SIZE_MAX:
        problem = f"does not fit in the {FRAME_SIZE_MAX >> 20} MiB of a frame, so it is not kept with its session"
        raise SourceError(problem, path, hint="Move it elsewhere, and import again.")
    return payload


def read(frame: Frame) -> tuple[str, str | bytes] | None:
    """A side file's path from its session's folder, and its text or else its bytes. None if the frame is not one."""
    try:
        match frame.json():
            case {"path": str(name), "text": str(text)}:
                return name, text
            case {"path": str(name), "base64": str(encoded)}:
                return name, base64.b64decode(encoded)
    except ValueError:
        pass
    return None


def newest(tape: Reader, on_damage: OnDamage | None = None) -> dict[str, int]:
    """The frame of each side file's last version."""
    return {found[0]: frame.seq for frame in tape.replay(kinds=FILE, on_damage=on_damage) if (found := read(frame))}


def contents(tape: Reader, seq: int) -> Iterator[bytes]:
    _, data = read(tape[seq]) or ("", b"")
    yield data.encode(errors="surrogatepass") if isinstance(data, str) else data
