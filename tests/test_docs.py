"""The docs' examples run, and their links lead somewhere."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run[^\n]*-->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)
SKIPPED = 77

# A page's Python blocks share one namespace, and its shell blocks the folder.
RUNNER = f"""
import json, subprocess, sys
from tapehead.extras import MissingExtraError
OPTIONAL = {{"agents", "anthropic", "claude_agent_sdk", "dask", "duckdb", "langgraph", "openai", "pyarrow"}}
for language, code in json.loads(sys.argv[1]):
    if language == "sh":
        done = subprocess.run(["bash", "-ec", code], stderr=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit({SKIPPED} if "is not installed" in done.stderr else code + done.stderr)
        continue
    try:
        exec(compile(code, "example", "exec"), globals())
    except ImportError as error:
        if isinstance(error, MissingExtraError) or error.name in OPTIONAL:
            sys.exit({SKIPPED})
        raise
"""

TYPOS = """from tapehead import Store
from tapehead.session import Session
Session("a.tape", dialect="antropic")
Session("a.tape", durability="synk")
Session.aopen("a.tape", dialect="open_ai")
Session.in_store(Store("a"), "key", durability="fsync")
Session.ain_store(Store("a"), "key", lock_timout=1)
"""


def examples(page):
    blocks = BLOCK.findall(page.read_text())
    return [(language, code) for excuse, language, code in blocks if not excuse and language in ("python", "sh")]


@pytest.mark.parametrize("page", [page for page in MANUAL if examples(page)], ids=lambda page: page.name)
def test_a_page_s_examples_run(page, tmp_path):
    (home := tmp_path / "home").mkdir()
    (folder := tmp_path / "work").mkdir()
    environment = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "HOME": str(home),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }
    command = [sys.executable, "-c", RUNNER, json.dumps(examples(page))]
    done = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )
    if done.returncode == SKIPPED:
        pytest.skip("an extra is not installed")
    assert done.returncode == 0, done.stderr


def as_module(page):
    """The page with all but its Python blanked, so that mypy's line numbers are the page's."""
    text, lines = page.read_text(), ["# mypy: allow-untyped-defs, allow-untyped-calls, allow-any-generics"]
    for block in BLOCK.finditer(text):
        if block[2] == "python":
            lines += [""] * (text.count("\n", 0, block.start(3)) - len(lines)) + block[3].splitlines()
    return "\n".join(lines) + "\n"


def test_the_examples_pass_mypy_and_misspelt_options_do_not(tmp_path):
    for needed in ("mypy", "agents", "anthropic", "claude_agent_sdk", "langgraph"):
        if importlib.util.find_spec(needed) is None:
            pytest.skip(f"{needed} is not installed")
    for page in MANUAL:
        (tmp_path / f"{page.stem}_md.py").write_text(as_module(page))
    (tmp_path / "typos.py").write_text(TYPOS)
    # The project's own settings and cache, so that after `make lint` only the examples are left to check.
    command = [sys.executable, "-m", "mypy", *sorted(tmp_path.glob("*.py"))]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    found = re.findall(r"(\w+)\.py:(\d+): error", done.stdout)
    assert sorted(set(found)) == [("typos", str(line)) for line in range(3, 8)], done.stdout + done.stderr


@pytest.mark.parametrize(
    "page", [*MANUAL, *sorted(ROOT.glob("spec/*.md"))], ids=lambda page: str(page.relative_to(ROOT))
)
def test_a_page_s_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_demo_loses_nothing():
    done = subprocess.run([sys.executable, ROOT / "examples" / "demo.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "verify   torn" in done.stdout and "recover  intact, with 1 repair" in done.stdout
