"""Work that Ctrl-C, the garbage collector or the end of the interpreter cuts short."""

import os
import time

import pytest

import tapehead
from tapehead._scan import ffi, lib
from tapehead.engine.scan import ahead, buffers, decoding, whole


class Interrupting:
    """`lib`, with Ctrl-C as one function returns, which is where Python raises one that came during the call."""

    def __init__(self, name):
        self.name, self.arguments, self.given_back = name, None, []

    def __getattr__(self, name):
        return self.interrupt if name == self.name else getattr(lib, name)

    def interrupt(self, *arguments):
        getattr(lib, self.name)(*arguments)
        self.arguments = arguments
        raise KeyboardInterrupt

    def th_buffer_give(self, memory):
        self.given_back.append(memory)
        lib.th_buffer_give(memory)


def write(path, compression, count=6000):
    with tapehead.open(path, "x", compression=compression, durability="buffered") as tape:
        for _ in range(count // 100):
            tape.extend([os.urandom(50) * 20 for _ in range(100)])
    return path


def read_until(name, path, monkeypatch):
    interrupting = Interrupting(name)
    for module in (ahead, buffers, decoding, whole):
        monkeypatch.setattr(module, "lib", interrupting)
    with tapehead.open(path) as tape, pytest.raises(KeyboardInterrupt):
        list(tape.payloads())
    return interrupting


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
@pytest.mark.parametrize("name, compression", [("th_ahead_start", None), ("th_ahead_start_windows", "zstd")])
def test_ctrl_c_leaves_no_thread(path, monkeypatch, name, compression):
    write(path, compression)
    before = set(os.listdir("/proc/self/task"))
    read_until(name, path, monkeypatch)
    for _ in range(1000):  # a joined thread stays listed for an instant
        if set(os.listdir("/proc/self/task")) <= before:
            return
        time.sleep(0.001)
    pytest.fail("the thread is still there")


@pytest.mark.parametrize(
    "name, compression, count",
    [
        ("th_ahead_take", None, 6000),
        ("th_ahead_take_windows", "zstd", 6000),
        ("th_unpack", "zstd", 6000),
        ("th_unpack_all", "zstd", 100),
    ],
)
def test_ctrl_c_loses_no_buffer(path, monkeypatch, name, compression, count):
    interrupting = read_until(name, write(path, compression, count), monkeypatch)
    memory = interrupting.arguments[-1].memory
    assert memory != ffi.NULL
    assert interrupting.given_back.count(memory) == 1


@pytest.mark.parametrize("compression", ["zstd", None])
def test_a_read_that_outlives_the_modules_ends_in_silence(path, spawn, compression):
    code = """
        frames = tapehead.open(sys.argv[1]).payloads()
        sys.modules_in_use = list(sys.modules.values())
        print(len([next(frames) for _ in range(2000)]))
    """
    assert spawn(code, write(path, compression)).communicate(timeout=120) == ("2000\n", "")


@pytest.mark.parametrize(
    "pause",
    [
        "ahead.lib = SimpleNamespace(**vars(ahead.lib) | {'th_ahead_take': pause}); list(tape)",
        "tape._file._try_flock = pause; tape.writing",
    ],
    ids=["reading ahead", "asking for the lock"],
)
def test_a_tape_closes_at_exit_though_a_daemon_thread_was_using_it(path, run, pause):
    code = f"""
        import gc, signal, threading
        from types import SimpleNamespace
        from tapehead.engine.scan import ahead
        tape, paused = tapehead.open(sys.argv[1]), threading.Event()
        def pause(*_):
            paused.set()
            threading.Event().wait()
        def use():
            {pause}
        threading.Thread(target=use, daemon=True).start()
        paused.wait()
        class Owner:
            def __del__(self):
                tape.close()
                os.write(1, b"closed")
        gc.disable()
        owner = Owner()
        owner.cycle = owner
        del owner
        signal.alarm(20)
    """
    assert run(code, write(path, None)) == "closed"


def test_the_process_exits_though_a_daemon_thread_was_parsing_json(run):
    """A finalizer lets go of the GIL. If that happens under jiter, ending the thread aborts the process."""
    code = """
        import gc, threading, time
        frame = tapehead.Frame(0, 0, "a", b"[" + b"[]," * 50_000 + b"0]")
        # Waiting for a plain lock allocates nothing, so the main thread never collects the garbage itself.
        begun, paused = threading.Lock(), threading.Lock()
        begun.acquire(), paused.acquire()
        class Garbage:
            def __del__(self):
                paused.release()
                while True:
                    time.sleep(0.001)
        def parse():
            begun.acquire()
            gc.collect()
            garbage = Garbage()
            garbage.cycle = garbage
            del garbage
            frame.json()
            gc.collect()
        class SlowOutput:
            closed = False
            def flush(self):
                time.sleep(0.05)
        threading.Thread(target=parse, daemon=True).start()
        begun.release()
        paused.acquire()
        os.write(1, b"paused")
        sys.stdout = SlowOutput()
    """
    assert run(code) == "paused"


def test_a_writer_in_a_garbage_cycle_flushes_before_its_compressor_is_freed(path, run, monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # has glibc write over freed memory
    code = """
        import gc
        from tapehead.engine import writer
        real = writer.window_starter
        def start_younger(*arguments):  # the collector finalizes the youngest objects first
            gc.collect(0)
            return real(*arguments)
        writer.window_starter = start_younger
        gc.disable()
        cycle = [tapehead.open(sys.argv[1], "x", durability="buffered")]
        cycle.append(cycle)
        cycle[0].append(b"first" * 100)
        cycle[0].flush()
        cycle[0].append(b"second" * 100)
        del cycle
        gc.collect()
    """
    run(code, path)
    with tapehead.open(path) as tape:
        assert list(tape.payloads()) == [b"first" * 100, b"second" * 100]
