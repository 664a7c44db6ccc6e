"""What goes onto a page, as far as no browser is needed to tell."""

import csv
from pathlib import Path

import pytest

import tapehead
from tapehead.session import Session
from tapehead.transcripts import import_file
from tapehead.view import PageTooLargeError, entries, markdown
from tests.cli.conftest import torn
from tests.query.support import tear
from tests.transcripts import samples
from tests.transcripts.samples import claude, codex, item, result, text, use
from tests.view.support import PNG, asking, assistant, data_of, imported, spoil, user

URL = f"data:image/png;base64,{PNG}"


def of_type(data, *types):
    return [entry for entry in data["entries"] if entry["type"] in types]


@pytest.mark.parametrize(
    ("last", "ending"),
    [
        ([claude(1, "assistant", "Done."), claude(2, "user", "<command-name>/exit</command-name>")], "an answer"),
        ([], "a request that has no answer"),
        ([claude(1, "assistant", [use("t")])], "a call that has no result"),
        (
            [claude(1, "assistant", [use("t")]), claude(2, "user", [result("t", "", is_error=True)])],
            "a call that failed",
        ),
        ([claude(1, "assistant", "Overloaded", isApiErrorMessage=True)], "a provider error"),
        ([claude(1, "user", "[Request interrupted by user]")], "an aborted turn"),
    ],
)
def test_how_a_session_ended(last, ending):
    assert data_of(imported([claude(0, "user", "Go."), *last]))["overview"]["ending"]["text"] == f"With {ending}"


def test_a_failed_edit_changes_no_file_and_one_that_was_taken_back_does():
    records = [
        claude(0, "user", "First."),
        claude(1, "assistant", "Yes."),
        claude(2, "user", "Wrong."),
        claude(3, "assistant", [use(name, "Write", file_path=name, content="x") for name in "ab"]),
        claude(4, "user", [result("a", "ok"), result("b", "denied", is_error=True)]),
        claude(5, "user", "Right.", parentUuid="u1"),
    ]
    data = data_of(imported(records))
    assert [entry["id"] for entry in data["entries"] if entry.get("taken_back")] == ["2", "3", "3.1"]
    assert [file["path"] for file in data["overview"]["files"]] == ["a"]
    assert (data["overview"]["requests"], data["overview"]["failures"]) == (["0", "5"], ["3.1"])


def test_codex_searches_images_and_errors():
    action = {"type": "search", "query": "one", "queries": ["one", "two"]}
    records = [
        codex(0, "session_meta", id="c1"),
        codex(1, "response_item", type="message", role="user", content=[{"type": "input_image", "image_url": URL}]),
        codex(2, "response_item", type="web_search_call", action=action),
        codex(3, "event_msg", type="stream_error", message="stream disconnected"),
        codex(4, "event_msg", type="turn_aborted", reason="interrupted"),
        codex(5, "response_item", **item("user", "<environment_context>x</environment_context>")),
    ]
    assert [
        (entry["type"], [part["text"] for part in entry["parts"]]) for entry in data_of(imported(records))["entries"]
    ] == [
        ("message", [URL]),
        ("search", ["one", "two"]),
        ("error", ["stream disconnected"]),
        ("aborted", ["interrupted"]),
        ("notice", ["<environment_context>x</environment_context>"]),
    ]


def test_a_web_search_and_what_it_found_are_one_entry():
    asked = [{"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": id}} for id in "ab"]
    found = {"a": [{"title": "Tapes", "url": "https://example.com"}], "b": {"error_code": "unavailable"}}
    answers = [{"type": "web_search_tool_result", "tool_use_id": id, "content": found[id]} for id in "ab"]
    data = data_of(imported([claude(0, "assistant", asked), claude(1, "assistant", answers)]))
    first, second = data["entries"]
    assert [part["text"] for part in first["parts"]] == ["a", "Tapes https://example.com"]
    assert (data["overview"]["failures"], second["brief"]) == (["0.1"], "b") and "unavailable" in second["why"]


def test_a_command_that_fails_in_silence_is_explained_by_its_status():
    answer = claude(1, "user", [result("t", "Exit code 2", is_error=True)])
    (call,) = data_of(imported([claude(0, "assistant", [use("t", command="false")]), answer]))["entries"]
    assert call["result"]["why"] == "exit status 2"


def test_a_transcript_without_times_has_no_span():
    """The time of its import would put it first in an index."""
    assert data_of(imported([{"type": "summary", "summary": "Birds", "leafUuid": "u1"}]))["overview"]["span"] is None
    later = {"timestamp": "2200-01-01T00:00:00Z"}  # than the import, as when a session is kept while it runs
    path = imported([claude(0, "user", "Go.", **later), {"type": "progress", **later}], "live")
    assert data_of(path, raw=True)["overview"]["span"] and data_of(path, 1)["overview"]["span"]


def test_a_subagent_in_its_parents_transcript_is_marked_and_linked():
    records = [
        claude(0, "user", "Go."),
        claude(1, "assistant", [use("t", "Task", prompt="Count.")]),
        claude(2, "user", "Count.", isSidechain=True, parentUuid=None),
        claude(3, "assistant", [text("Nine.")], isSidechain=True),
    ]
    data = data_of(imported(records))
    assert [entry.get("subagent", False) for entry in data["entries"]] == [False, False, True, True]
    assert data["entries"][1]["links"][0][0] == "#2"
    assert (data["overview"]["requests"], data["overview"]["answer"]) == (["0"], None)


@pytest.mark.parametrize(
    "words",
    [
        "> " * 50 + "deep",
        "*" * 500 + "deep" + "*" * 500,
        "| a |\n| - |\n| b | dropped |",
        "|a" * 200 + "\n" + "|-" * 200 + "\nx" * 200,
        "word\n\n" * 40_000,
        "> # a\nb\n" * 200,
    ],
    ids=["quotes", "emphasis", "extra cell", "short rows", "long", "lazy quotes"],
)
def test_markdown_that_would_lose_words_or_take_long_stays_plain(words):
    assert markdown.Markdown().part(words) == entries.Part("text", words)


@pytest.mark.parametrize(
    "words", ["pkg/__init__.py", "__main__", "src/*/tests/*.py", "2*3*4", "x**2 + y**2", r"C:\.git\_x", "make \\\nall"]
)
def test_markdown_keeps_the_signs_in_paths_and_code(words):
    (paragraph, _) = markdown.Markdown().part(f"**See** {words}").tree
    assert paragraph[2] == ["strong", {}, "See"] and "".join(paragraph[3:]) == f" {words}"


def test_a_link_that_spells_its_address_shows_it_once():
    (paragraph, _) = markdown.Markdown().part("[a.md](a.md)").tree
    assert paragraph == ["p", {}, ["span", {"address": "a.md"}, "a.md"]]


def test_markdown_is_parsed_only_up_to_its_limits(monkeypatch):
    for words in ("[" * 1000, "*a* " * 5000 + "b"):
        assert markdown.Markdown().part(words).tree == [["p", {}, words], "\n"]
    monkeypatch.setattr(markdown, "PAGE_SIZE_MAX", 10)
    parser = markdown.Markdown()
    assert [parser.part("*word*").type for _ in range(2)] == ["markdown", "text"]


def test_images_count_toward_the_limit(monkeypatch):
    monkeypatch.setattr(entries, "PAGE_SIZE_MAX", 5000)
    with Session("run.tape", dialect="openai") as session:
        session.add(user([{"type": "image_url", "image_url": {"url": URL[:-2] + "A" * 5000}}]))
    with pytest.raises(PageTooLargeError):
        data_of("run.tape")


def session_with_a_call(path):
    with Session(path, dialect="openai", compression=None) as session:
        session.add(user("Go."))
        session.add(asking(("c1", "deploy")))
        session.dispatch("c1")
        session.result("c1", "deployed")
        for n in range(30):
            session.add(assistant(f"chatter {n}"))
        session.add(user("Last."))
    return path


def test_a_range_of_lost_frames_is_one_note_and_a_result_in_it_is_lost():
    tapehead.salvage(spoil(session_with_a_call("run.tape"), b"deployed", b"chatter"), "saved.tape")
    for path in ("run.tape", "saved.tape"):
        for raw in (False, True):
            (note,) = of_type(data_of(path, raw=raw), "damage", "lost")
            assert note["brief"].startswith("Frames 4-34 are ")
        for stop in (None, 3):
            assert of_type(data_of(path, 0, stop), "call")[0]["lost"].startswith("Its result is lost, as frames 4-34")
        assert data_of(path, 10, 20)["entries"][0]["brief"].startswith("Frames 10-19 are ")


def test_a_session_whose_end_cannot_be_read_says_so():
    def ending(path):
        return data_of(path)["overview"]["ending"]["text"]

    assert ending(tear(session_with_a_call("whole.tape"))) == "With a request that has no answer"
    tapehead.salvage(spoil(session_with_a_call("run.tape"), b"Last."), "saved.tape")
    assert ending("run.tape") == ending("saved.tape") == "With a part that cannot be read"
    Path("torn.tape").write_bytes(Path("run.tape").read_bytes().replace(b"chatter 28", b"CHATTER 28")[:-10])
    assert ending("torn.tape") == "With a part that cannot be read"


def test_a_call_that_never_had_a_result_is_not_called_lost():
    with Session("run.tape", dialect="openai", compression=None) as session:
        session.add(asking(("c1", "deploy")))
        session.dispatch("c1")
    with Session("run.tape", compression=None) as session:
        for words in ("Go on.", "rotten", "Last."):
            session.add(user(words))
    (call,) = of_type(data_of(spoil("run.tape", b"rotten")), "call")
    assert (call["state"], call.get("lost")) == ("unknown", None)


def test_nor_is_a_call_that_the_next_response_passed_by():
    records = [
        claude(0, "assistant", [use("a"), use("b")]),
        claude(1, "user", [result("b", "fine")]),
        *(claude(n, "assistant", words) for n, words in enumerate(["Next.", "rotten", "Last."], 2)),
    ]
    with tapehead.open(imported(records)) as source, tapehead.open("copy.tape", "x", compression=None) as copy:
        for frame in source.replay():
            copy.append(frame.data, kind=frame.kind)
    data = data_of(spoil("copy.tape", b"rotten"))
    assert of_type(data, "damage") and [call.get("lost") for call in of_type(data, "call")] == [None, None]


def test_a_result_that_was_zeroed_is_lost():
    data = Path(session_with_a_call("run.tape")).read_bytes()
    kept = data.index(b"deployed")
    Path("run.tape").write_bytes(data[:kept].ljust(len(data), b"\0"))
    assert "is lost with the torn tail" in of_type(data_of("run.tape"), "call")[0]["lost"]


def test_a_torn_tail_with_whole_frames_says_how_to_get_them(cli):
    done = cli("view", torn("run.tape"), "-o", "-")
    (tail,) = of_type(data_of("run.tape"), "torn")
    assert done.status == 3
    for told in (done.err, tail["brief"]):
        assert "1 whole frame" in told and "tapehead salvage --voids" in told
    cli("salvage", "--voids", "run.tape", "new.tape")
    assert b"second of the tail" in cli("cat", "new.voids.tape").data


@pytest.mark.parametrize("raw", [False, True])
def test_a_repair_does_not_stretch_the_span(raw):
    tapehead.recover(tear(imported(samples.talk(4))))
    data = data_of("run.tape", raw=raw)
    assert of_type(data, "repair")
    assert (data["overview"]["span"]["start"], data["overview"]["span"]["end"]) == (
        samples.seconds(0),
        samples.seconds(3),
    )


def test_real_transcripts(transcripts):
    """The largest but one of each harness, since a browser opens the largest of all."""
    with open(transcripts / "truth.tsv") as file:
        facts = sorted(csv.DictReader(file, delimiter="\t"), key=lambda row: (transcripts / row["file"]).stat().st_size)
    for folder in ("claude-code", "codex", "pi", "openai-chat"):
        row = [row for row in facts if row["file"].startswith(f"{folder}/")][-2]
        import_file(transcripts / row["file"], f"{folder}.tape")
        data = data_of(f"{folder}.tape")
        calls = of_type(data, "call")
        tools = ("edit", "multiedit", "write", "apply_patch")
        edits = [call for call in calls if call["name"].lower() in tools and "result" in call]
        assert len(calls) == int(row["tool_calls"]) and data["overview"]["requests"]
        assert all(any(part["type"] == "diff" for part in call["parts"]) for call in edits)
        assert len({entry["id"] for entry in data["entries"]}) == len(data["entries"])
