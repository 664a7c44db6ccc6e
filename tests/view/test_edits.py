"""Every kind of edit shows as a diff."""

import json
from difflib import SequenceMatcher

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapehead.session import Item
from tapehead.view import diffs
from tapehead.view.edits import split_edits

SWAP = [("a.py", "edited", [" keep", "-old", "+it's new"])]
WRITE = [("a.py", "written", ["+one", "+two"])]
OLD, NEW = "keep\nold\n", "keep\nit's new\n"
HUNK = " keep\n-old\n+it's new\n"
PATCH = f"*** Begin Patch\n*** Update File: a.py\n@@\n{HUNK}*** End Patch"
UNIFIED = f"diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n{HUNK}"
FROM_UNIFIED = [("a.py", "edited", ["@@ -1,2 +1,2 @@", *SWAP[0][2]])]
SHORTENED = "*** Begin Patch … *** End Patch"
SCRIPT = f"await tools.apply_patch({json.dumps(PATCH)})"
TWO = [("a.py", "edited", ["@@ edit 1 of 2", "-a", "+b", "@@ edit 2 of 2", "-c"])]


def split(name, arguments):
    return split_edits(Item(0, 0, "call", name=name, arguments=arguments, format="codex"))


@pytest.mark.parametrize(
    ("name", "arguments", "changes", "rest"),
    [
        ("Edit", {"file_path": "a.py", "old_string": OLD, "new_string": NEW, "all": True}, SWAP, {"all": True}),
        ("replace", {"file_path": "a.py", "old_string": OLD, "new_string": NEW}, SWAP, {}),
        ("edit", {"path": "a.py", "oldText": OLD, "newText": NEW}, SWAP, {}),
        ("edit", {"filePath": "a.py", "oldString": OLD, "newString": NEW}, SWAP, {}),
        ("edit", {"search": OLD, "replace": NEW}, [("", *SWAP[0][1:])], {}),
        ("str_replace_based_edit_tool", {"path": "a.py", "old_str": OLD, "new_str": NEW}, SWAP, {}),
        (
            "edit",
            {"path": "a.py", "edits": [{"oldText": "a", "newText": "b"}, {"oldText": "c", "newText": ""}]},
            TWO,
            {},
        ),
        ("Write", {"file_path": "a.py", "content": "one\ntwo\n"}, WRITE, {}),
        ("create", {"path": "a.py", "file_text": "one\ntwo"}, WRITE, {}),
        ("editor", {"path": "a", "insert_line": 3, "insert_text": "x"}, [("a", "edited", ["+x"])], {"insert_line": 3}),
        ("NotebookEdit", {"notebook_path": "a", "new_source": "x"}, [("a", "edited", ["+x"])], {}),
        ("apply_patch", PATCH + "\n", SWAP, {}),
        ("apply_patch", {"input": PATCH}, SWAP, {}),
        ("apply_patch", {"type": "update_file", "path": "a.py", "diff": HUNK}, SWAP, {"type": "update_file"}),
        ("apply_patch", {"type": "delete_file", "path": "a"}, [("a", "deleted", [])], {"type": "delete_file"}),
        ("shell", {"command": ["apply_patch", PATCH]}, SWAP, {"command": ["apply_patch", "…"]}),
        ("sh", {"cmd": f"apply_patch <<'E'\n{PATCH}\nE\nls"}, SWAP, {"cmd": f"apply_patch <<'E'\n{SHORTENED}\nE\nls"}),
        ("exec", SCRIPT, SWAP, {"": SCRIPT}),
        ("apply_diff", {"diff": UNIFIED}, FROM_UNIFIED, {}),
        ("Bash", {"command": f"git apply <<'E'\n{UNIFIED}E"}, FROM_UNIFIED, {"command": "git apply <<'E'\n…\nE"}),
        ("Bash", {"command": f"patch -p1 <<E\n{UNIFIED}E"}, FROM_UNIFIED, {"command": "patch -p1 <<E\n…\nE"}),
        ("Bash", {"command": "cat > a.py <<'E'\none\ntwo\nE\nls"}, WRITE, {"command": "cat > a.py <<'E'\n…\nE\nls"}),
        (
            "Bash",
            {"command": 'cat <<E >> "a b"\nx\nE'},
            [("a b", "appended", ["+x"])],
            {"command": 'cat <<E >> "a b"\n…\nE'},
        ),
    ],
)
def test_each_kind_of_edit(name, arguments, changes, rest):
    assert split(name, arguments) == (changes, rest)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Read", {"file_path": "a.py"}),
        ("Grep", {"search": "x", "path": "a.py"}),
        ("SendMessage", {"content": "x"}),
        ("edit", {"path": "a.py", "oldText": OLD}),
        ("review", {"diff": UNIFIED}),
        ("Edit", {"file_path": "a.py", "old_string": 1, "edits": [None]}),
        ("Bash", {"command": "python <<E\ncat > a <<F\nx\nF\nE"}),
        ("Bash", {"command": 'git commit -m "$(cat <<E\nFix it\nE\n)"'}),
        ("Bash", {"command": f"git apply --check <<E\n{UNIFIED}E"}),
        ("Bash", {"command": "grep '*** Begin Patch' a.txt"}),
    ],
)
def test_other_calls_keep_their_arguments(name, arguments):
    assert split(name, arguments) == ([], arguments)


def test_a_patch_adds_moves_and_deletes():
    lines = ["*** Add File: a", "+x", "*** Update File: b", "*** Move to: c", "@@ def f", "-y", "*** Delete File: d"]
    assert split("apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch"]))[0] == [
        ("a", "created", ["+x"]),
        ("c", "moved from b", ["@@ def f", "-y"]),
        ("d", "deleted", []),
    ]


def sides(lines):
    return [[line[1:] for line in lines if line[0] != other] for other in "+-"]


@given(st.lists(st.sampled_from("abc"), max_size=12), st.lists(st.sampled_from("abc"), max_size=12))
def test_a_diff_holds_both_texts(old, new):
    assert sides(diffs.compare("\n".join(old), "\n".join(new))) == [old, new]


@pytest.mark.parametrize("repeated", [2, 300, 10**9])
def test_a_huge_diff_takes_few_steps(monkeypatch, repeated):
    """Every second line differs, which makes difflib pass over the rest of the text again for each."""
    old, new = ([f"{side}{n}" if n % 2 else f"same {n % repeated}" for n in range(6000)] for side in "ab")
    passed, find = [], SequenceMatcher.find_longest_match

    def counting(self, start, stop, *rest):
        passed.append(stop - start)
        return find(self, start, stop, *rest)

    monkeypatch.setattr(SequenceMatcher, "find_longest_match", counting)
    assert sides(diffs.compare("\n".join(old), "\n".join(new))) == [old, new]
    assert sum(passed) <= 200 * len(old)
