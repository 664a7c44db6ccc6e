"""Gemini CLI, Copilot CLI and Qwen Code."""

import csv
import json
from unittest import mock

import pytest

import tapehead
from tapehead.cli.group import run
from tapehead.session import Session, describe_context, history, responses
from tapehead.transcripts import REGISTERED, export, format_named, import_file, import_into, session_of
from tests.messages import rules
from tests.transcripts.more_samples import (
    BY_FORMAT,
    COPILOT,
    GEMINI,
    GEMINI_HEADER,
    QWEN,
    SESSION,
    answer,
    copilot,
    gemini,
    gemini_set,
    qwen,
)
from tests.transcripts.samples import jsonl

TURNS = ["What is here?", "ls", "a.txt", "One file."]
DOCUMENT = GEMINI_HEADER | {"messages": [GEMINI[1], GEMINI[3], GEMINI[5]]}


@pytest.fixture
def load(tmp_path):
    def load(records, format=None):
        (tmp_path / "a.jsonl").write_bytes(data := records if isinstance(records, bytes) else jsonl(records))
        result = import_file(tmp_path / "a.jsonl", tmp_path / "a.tape")
        assert not format or (result.format, result.bad_lines, result.dropped) == (format, 0, 0)
        with tapehead.open(result.tape) as tape:
            assert b"".join(export(tape)) == data
        return result.tape

    return load


def context(tape):
    with Session(tape, readonly=True) as session:
        found = session.context()
    if found.messages:
        rules.check(found.dialect, found.messages)
    return [item.text or item.name for _, items in describe_context(found) for item in items]


def turns(tape):
    return [item.text or item.name for item in history(tape) if item.type in ("message", "call", "result")]


@pytest.mark.parametrize("format", BY_FORMAT)
def test_a_transcript_is_a_conversation_with_its_tokens_and_its_compaction(load, format):
    records = BY_FORMAT[format]
    assert context(load(records[:-1], format)) == TURNS
    [summary] = context(path := load(records))
    assert "So far: one file." in summary and turns(path) == TURNS
    with tapehead.open(path) as tape:
        assert session_of(tape, "").id == SESSION
        used = responses(tape)
    assert {each.model for each in used} == {"m"}
    assert [sum(column) for column in zip(*(each[4:] for each in used), strict=True)] == [10, 9, 30, 0]


@pytest.mark.parametrize("format", BY_FORMAT)
def test_no_field_of_the_wrong_type_stops_a_reading(load, format):
    def odd(value):
        yield from (None, 7, [7], {"a": []}, "text")
        for key, item in value.items() if isinstance(value, dict) else ():
            yield from (value | {key: each} for each in odd(item))
        if isinstance(value, list) and value:
            yield from ([each] for each in odd(value[0]))

    records = BY_FORMAT[format]
    load(records)
    spoilt = [each for record in records for each in odd(record) if isinstance(each, dict)]
    for number, record in enumerate(spoilt):  # a copy would not be read
        record |= {key: f"n{number}" for key in ("id", "uuid") if isinstance(record.get(key), str)}
    with tapehead.open(load([*records, *spoilt])) as tape:
        assert [item.outcome for item in history(tape) if item.type == "result"] and responses(tape)
        assert format_named(format).title(spoilt) == ""


@pytest.mark.parametrize("indent", [None, 2])
def test_geminis_older_document_is_cut_into_its_messages(load, indent):
    path = load(json.dumps(DOCUMENT, indent=indent).encode(), "gemini-cli")
    assert context(path) == TURNS
    assert len({item.time for item in history(path)}) == 3
    with tapehead.open(path) as tape:
        assert session_of(tape, "").id == SESSION


def test_geminis_list_can_be_set_rewound_and_patched(load):
    one, two, three = (gemini(n, "user", word) for n, word in enumerate(["one", "two", "three"], 1))
    records = [GEMINI_HEADER, gemini_set(one), two, gemini(7, "user", "/help"), gemini_set(one, two), three]
    path = load(records)
    assert context(path) == turns(path) == ["one", "two", "three"]
    records += [{"$rewindTo": two["id"]}, gemini(8, "error", "Quota"), gemini(9, "user", "four")]
    assert context(load(records)) == ["one", "four"]
    told = [(item.text, item.taken_back) for item in history(path) if item.text]
    assert told == [("one", False), ("two", True), ("three", True), ("Quota", False), ("four", False)]
    summary = gemini(10, "user", "summary")
    records += [summary, {"$patch": {"removeIds": [one["id"]], "orderIds": [summary["id"], f"{9:036}"]}}]
    assert context(load(records)) == ["summary", "four"]


def test_geminis_patches_change_contents_and_results(load):
    asked, called, said = (GEMINI[n]["id"] for n in (1, 3, 5))
    records = [*GEMINI[:-1], {"$patch": {"id": said, "content": [{"text": "One file."}]}}]
    assert "compaction" not in [item.type for item in history(load(records))]
    results = [answer("c0", output="another call's"), answer("c1", output="masked")]
    updates = [
        {"id": asked, "content": "What is left?"},
        {"id": called, "toolCalls": [{"id": "c1", "result": results}]},
    ]
    records += [{"$patch": {"updates": updates}}, gemini(6, "user", "More?"), gemini(7, "gemini", "No.")]
    assert context(load(records)) == ["What is left?", "ls", "masked", "One file.", "More?", "No."]
    records += [{"$patch": {"id": said, "content": "Two files."}}, {"$patch": {"id": "unknown", "content": "x"}}]
    assert context(path := load(records)) == ["What is left?", "ls", "masked", "Two files.", "More?", "No."]
    assert turns(path) == [*TURNS, "More?", "No."]
    assert context(load(records[:-2]))[3] == "One file."


@pytest.mark.parametrize("wrap", [gemini_set, dict])
def test_geminis_folder_is_in_its_opening_notice(load, wrap):
    notice = gemini(0, "user", "<session_context>\n- **Workspace Directories:**\n  - /srv/shop\n</session_context>")
    with tapehead.open(load([GEMINI_HEADER, wrap(notice), *GEMINI[1:3]])) as tape:
        assert session_of(tape, "").folder == "/srv/shop"


def test_copilots_rewind_takes_turns_back(load):
    asked = [copilot(20, "user.message", content="Drop it"), copilot(21, "assistant.message", content="Dropped")]
    back = copilot(22, "session.snapshot_rewind", upToEventId="e20", eventsRemoved=2)
    path = load([*COPILOT[:6], *asked, back, copilot(23, "user.message", content="Keep it")])
    assert context(path) == [*TURNS, "Keep it"]
    assert [item.text for item in history(path) if item.taken_back] == ["Drop it", "Dropped"]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("The user rejected this tool call.", ""),
        ("The user rejected this tool call. User feedback: Not that folder", "Not that folder"),
        ("Path does not exist", None),
    ],
)
def test_copilots_refusal_has_its_reason(load, message, reason):
    ended = copilot(4, "tool.execution_complete", toolCallId="c1", success=False, error={"message": message})
    assert [item.outcome.refusal for item in history(load([*COPILOT[:4], ended])) if item.type == "result"] == [reason]


@pytest.mark.parametrize("ended", [False, True])
def test_copilots_receipts_count_whether_or_not_it_ends(load, ended):
    used = {"model": "m", "inputTokens": 40, "outputTokens": 9, "cacheReadTokens": 30}
    records = [*COPILOT[:3], copilot(20, "session.usage_record", usage=used), *COPILOT[3 : 6 + ended]]
    with tapehead.open(load(records)) as tape:
        assert [each[4:] for each in responses(tape)] == [(10, 9, 30, 0)]


def test_copilots_subagents_and_errors_are_in_the_history_alone(load):
    inner = [
        copilot(20, "system.message", "sub", role="system", content="You are a subagent."),
        copilot(21, "user.message", "sub", content="Look."),
        copilot(22, "assistant.message", "sub", toolRequests=[{"toolCallId": "s1", "name": "view"}]),
        copilot(23, "tool.execution_complete", "sub", toolCallId="s1", success=False, error={"message": "No file"}),
    ]
    path = load([*COPILOT[:4], *inner, *COPILOT[4:6], copilot(30, "session.error", message="Offline")])
    assert context(path) == TURNS
    with Session(path, readonly=True) as session:
        assert session.context().system == "Be brief."
        assert [(call.id, call.error) for call in session.calls()] == [("c1", False), ("s1", True)]
    assert [item.typed for item in history(path) if item.typed] == TURNS[:1]
    assert [item.text for item in history(path) if item.type == "aborted"] == ["Offline"]


def test_what_is_said_during_copilots_compaction_stays(load):
    meanwhile = [copilot(20, "session.compaction_start"), copilot(21, "user.message", content="Meanwhile")]
    assert context(load([*COPILOT[:-1], *meanwhile, COPILOT[-1]])) == ["So far: one file.", "Meanwhile"]


@pytest.mark.parametrize("totals", [(100, 14), (60, 5)], ids=["go on", "start again"])
def test_a_resumed_copilot_session_counts_each_token_once(load, totals):
    used = {"inputTokens": totals[0], "outputTokens": totals[1], "cacheReadTokens": 30 * (totals[0] == 100)}
    more = [copilot(20, "assistant.message", model="m", outputTokens=5)]
    with tapehead.open(
        load([*COPILOT, *more, copilot(21, "session.shutdown", modelMetrics={"m": {"usage": used}})])
    ) as tape:
        assert sum(sum(each[4:]) for each in responses(tape)) == 49 + 65


def test_qwens_rewind_takes_turns_back(load):
    asked = [qwen(5, "user", {"text": "Drop it"}), qwen(6, "assistant", {"text": "Dropped"})]
    back = [qwen(7, "system", parent=4, subtype="rewind", systemPayload={})]
    assert context(load([*QWEN[:5], *asked, *back])) == TURNS
    assert context(path := load([*QWEN[:5], *asked, *back, qwen(8, "user", {"text": "Keep it"})])) == [
        *TURNS,
        "Keep it",
    ]
    assert [item.text for item in history(path) if item.taken_back] == ["Drop it", "Dropped"]


def test_a_failed_result_is_an_error(load):
    path = load([*QWEN[:3], qwen(3, "tool_result", answer("c1", error="No such folder"))])
    assert [(item.text, item.error) for item in history(path) if item.type == "result"] == [("No such folder", True)]


@pytest.mark.parametrize(
    ("format", "name", "text", "status"),
    [
        ("copilot-cli", "bash", "oops\n<shellId: 0 completed with exit code 2>", 2),
        ("copilot-cli", "bash", "fine\n<exited with exit code 0>", 0),
        ("gemini-cli", "run_shell_command", "Output: oops\nExit Code: 2\nProcess Group PGID: 7", 2),
        ("qwen-code", "read_file", "Exit Code: 2", None),
    ],
)
def test_a_commands_exit_status_is_read(format, name, text, status):
    outcome = format_named(format).outcome(name, text, False)
    assert (outcome.status, outcome.failed) == (status, bool(status))


@pytest.mark.parametrize(
    ("format", "data", "mistaken"),
    [
        ("qwen-code", jsonl(QWEN[:-1]), "claude-code"),
        ("copilot-cli", jsonl(COPILOT[:-1]), "jsonl"),
        ("gemini-cli", json.dumps(DOCUMENT, indent=1).encode(), "jsonl"),
    ],
)
def test_importing_again_corrects_a_wrong_detection(load, format, data, mistaken):
    with mock.patch.dict(REGISTERED):
        del REGISTERED[format]
        with tapehead.open(load(data)) as tape:
            assert tape.label.meta["import"]["format"] == mistaken
    path = load(data, format)
    assert context(path) == turns(path) == TURNS
    with tapehead.open(path) as tape:
        assert session_of(tape, "").id == SESSION
        size = tape.size
    with tapehead.open(load(data, format)) as tape:
        assert tape.size == size


def test_copilots_files_are_keyed_by_their_session(tmp_path):
    store = tapehead.Store(tmp_path / "store")
    for name in ("a", "b", "a"):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "events.jsonl").write_bytes(jsonl([copilot(0, "session.start", sessionId=f"id-{name}")]))
        import_into(tmp_path / name / "events.jsonl", store)
    (tmp_path / "events.jsonl").write_text('{"level": "info"}\n')
    import_into(tmp_path / "events.jsonl", store)
    assert sorted(store.keys()) == ["events", "id-a", "id-b"]


def test_plain_lines_in_a_memory_store_earn_a_warning(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("TAPEHEAD_HOME", str(tmp_path / "store"))
    (tmp_path / "log.jsonl").write_text('{"level": "info"}\n')
    for folder, warns in (("elsewhere", False), ("store", True)):
        assert run(["import", str(tmp_path / "log.jsonl"), "--into", str(tmp_path / folder)]) == 0
        assert ("recall will not see it" in capfd.readouterr().err) == warns


def test_every_real_sample(transcripts, tmp_path):
    if not (truth := transcripts.parent / "samples" / "truth.tsv").exists():
        pytest.skip("there is no folder of samples beside the transcripts")
    for index, row in enumerate(csv.DictReader(truth.read_text().splitlines(), delimiter="\t")):
        result = import_file(source := truth.parent / row["file"], tmp_path / f"{index}.tape")
        assert (result.format, result.bad_lines) == (row["format"], 0) and context(result.tape), source
        with Session(result.tape, readonly=True) as session:
            assert [call.state for call in session.calls()] == ["returned"] * int(row["tool_calls"]), source
            assert sum(item.type == "result" for item in history(session.tape)) == int(row["tool_calls"]), source
            assert b"".join(export(session.tape)) == source.read_bytes(), source


def test_a_gemini_file_whose_lines_end_in_returns_has_each_message_once(load):
    assert turns(load(jsonl(GEMINI[:-1]).replace(b"\n", b"\r"))) == TURNS


def test_counts_that_were_written_another_way_are_still_read():
    tokens = {"input": 40.0, "output": "9", "cached": "many", "thoughts": float("nan")}
    usage = format_named("gemini-cli").usage({"tokens": tokens})
    assert (usage.input, usage.output, usage.cache_read) == (40, 9, 0)
