"""The docs' examples run and print what the page shows, and their links lead somewhere.

A block marked `output` is what the example before it prints, standard error included. In it, `…` stands for any text,
and dates, times and ids may differ from those that are printed.
"""

import doctest
import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tapehead.cli import main
from tapehead.cli.group import SECTIONS

ROOT = Path(__file__).resolve().parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run[^\n]*-->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)
SKIPPED = 77

VARYING = {
    "TIME": re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?|\b1\d{9}\.\d+"),
    "ID": re.compile(r"\b[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b"),
}

# A page's Python blocks share one namespace, and its shell blocks the folder. Each prints into a file of its own.
RUNNER = f"""
import json, os, subprocess, sys
from pathlib import Path
from tapehead.extras import MissingExtraError
OPTIONAL = "agents anthropic claude_agent_sdk dask duckdb langchain_core langgraph openai pyarrow".split()
names = {{"__name__": "__main__"}}
for language, code, printed in json.loads(sys.argv[1]):
    with open(printed, "a") as file:
        os.dup2(file.fileno(), 1), os.dup2(file.fileno(), 2)
    if language == "sh":
        if subprocess.run(["bash", "-ec", code]).returncode:
            sys.exit({SKIPPED} if "is not installed" in Path(printed).read_text() else code)
        continue
    try:
        exec(compile(code, "example", "exec"), names)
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
    """For each example that runs: its language, its code, and the output that the page shows or None."""
    found, last = [], None
    for excuse, language, text in BLOCK.findall(page.read_text()):
        if excuse:
            last = None
        elif language in ("python", "sh"):
            found.append(last := [language, text, None])
        elif language == "output":
            assert last, f"{page.name} shows output that no example prints: {text}"
            last[2], last = text, None
    return found


def matches(shown, printed):
    for name, pattern in VARYING.items():
        shown, printed = pattern.sub(name, shown), pattern.sub(name, printed)
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown.replace("…", "..."), printed.replace("…", "..."), options)


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("0  2031-01-02 03:04:05  a.tape  3 frames, 412 B\n", True),
        ("0  2031-01-02 03:04:05  a.tape  4 frames, 412 B\n", False),
        ("0  2031-01-02 03:04:05  a.tape  3 frames, 412 B\nwarning\n", False),
        ("0  a.tape  3 frames, 412 B\n", False),
    ],
)
def test_only_times_ids_and_gaps_may_differ(printed, same):
    assert matches("0 2026-05-06 07:08:09 a.tape 3 frames, … B\n", printed) == same


@pytest.mark.parametrize("page", [page for page in MANUAL if examples(page)], ids=lambda page: page.name)
def test_a_page_s_examples_print_what_it_shows(page, tmp_path):
    (home := tmp_path / "home").mkdir()
    (folder := tmp_path / "work").mkdir()
    environment = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "HOME": str(home),
        "TZ": "UTC",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }
    found = examples(page)
    jobs = [(language, code, str(tmp_path / f"{index:03}.out")) for index, (language, code, _) in enumerate(found)]
    command = [sys.executable, "-uc", RUNNER, json.dumps(jobs)]
    done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, timeout=300)
    if done.returncode == SKIPPED:
        pytest.skip("an extra is not installed")
    outputs = [file.read_text() for file in sorted(tmp_path.glob("*.out"))]
    assert done.returncode == 0, outputs[-1]
    for (_, code, shown), printed in zip(found, outputs, strict=True):
        printed = printed.replace(str(folder), "/home/you/project").replace(str(home), "/home/you")
        assert shown is None or matches(shown, printed), f"{code}\nprints:\n{printed}\nbut the page shows:\n{shown}"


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


@pytest.mark.parametrize(
    "command", [*(name for section in SECTIONS.values() for name in section), "hook install", "hook uninstall"]
)
def test_the_manual_names_each_command_and_its_long_options(command, capfd):
    """An option counts only on a page that names its command."""
    assert main([*command.split(), "--help"]) == 0
    options = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", capfd.readouterr().out, re.M))
    pages = [text for text in map(Path.read_text, MANUAL) if re.search(rf"(tapehead |`){command}\b", text)]
    assert pages and (options or command == "hook")
    assert options - {"--help"} - set(re.findall(r"--[\w-]+", " ".join(pages))) == set()


def test_the_demo_loses_nothing():
    done = subprocess.run([sys.executable, ROOT / "examples" / "demo.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "verify   torn" in done.stdout and "recover  intact, with 1 repair" in done.stdout
    assert "verify   damaged" in done.stdout and "heal     intact" in done.stdout
