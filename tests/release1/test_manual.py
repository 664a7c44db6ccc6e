"""The examples that release 1 came with still run, as they were written.

Those that load a framework run in this process, since loading it again would take seconds.
"""

import re
import runpy
import shutil
import subprocess
import sys

import pytest

from tests.release1.support import HERE, need

EXAMPLES = HERE / "manual" / "examples"
NEEDS = {"adapters": ("langgraph", "openai-agents", "claude-agent"), "many-tapes": ("sql", "dask")}


def python(*arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", sorted(HERE.glob("manual/*.md")), ids=lambda page: page.stem)
def test_a_page_s_examples_run(page):
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
    assert blocks
    shell = "__import__('subprocess').run(['bash', '-ec', {!r}], check=True)\n"
    program = "".join(code if language == "python" else shell.format(code) for language, code in blocks)
    if page.stem in NEEDS:
        need(*NEEDS[page.stem])
        exec(program, {})
    else:
        python("-c", program)


def test_the_demo():
    assert "Every acknowledged frame is there" in python(EXAMPLES / "demo.py")


@pytest.mark.parametrize(
    ("script", "extra", "arguments", "folder", "printed"),
    [
        ("agent.py", "openai", "--model m --tape sessions/openai.tape medlar", None, "quince medlar"),
        ("langgraph_saver.py", "langgraph", "", "threads", "That is message 5 of this thread."),
        ("openai_agents_session.py", "openai-agents", "medlar", "sessions", "quince medlar"),
    ],
    ids=["agent", "langgraph", "openai-agents"],
)
def test_an_example_goes_on_from_the_store(
    script, extra, arguments, folder, printed, store, model_url, monkeypatch, capsys
):
    """Only the stored conversations name a quince."""
    need(extra)
    if folder:
        shutil.copytree(f"adapters/{extra}", folder, dirs_exist_ok=True)
    monkeypatch.setattr(sys, "argv", [script, *arguments.split()])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert printed in capsys.readouterr().out


def test_the_claude_agent_example(model_url, monkeypatch):
    need("claude-agent")
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):  # so that the model refuses whatever else Claude Code tries to reach
        monkeypatch.setenv(name, model_url)
    assert "medlar" in python(EXAMPLES / "claude_agent_store.py", "medlar")
