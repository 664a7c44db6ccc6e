"""What each format's records mean to a session."""

import json

import pytest

from tapehead.session import Session
from tapehead.transcripts import SourceError
from tests.transcripts import samples
from tests.transcripts.samples import boundary, claude, codex, item, jsonl, pi, result, talk, text, use

DIALECTS = {"claude-code": "anthropic", "codex": "responses", "pi": "anthropic", "openai-chat": "openai"}


def indented(record):
    return json.dumps(record, indent=2, ensure_ascii=False)


SAVED = {
    "crlf": lambda data, records: data.replace(b"\n", b"\r\n"),
    "cr": lambda data, records: data.replace(b"\n", b"\r"),
    "bom": lambda data, records: b"\xef\xbb\xbf" + data,
    "powershell": lambda data, records: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda data, records: data.decode().encode("utf-16-be"),
    "no last newline": lambda data, records: data[:-1],
    "blank lines": lambda data, records: b"\n" + data.replace(b"\n", b"\n\n"),
    "a banner first": lambda data, records: b"Starting up...\n" + data,
    "escaped and sorted": lambda data, records: "".join(json.dumps(r, sort_keys=True) + "\n" for r in records).encode(),
    "fused lines": lambda data, records: data.replace(b"\n", b"", 2),
    "NUL before a record": lambda data, records: data.replace(b"\n", b"\n\0\0\0"),
    "a broken record before each": lambda data, records: data.replace(b"\n{", b'\n{"type":"us{'),
    "jq .": lambda data, records: "\n".join(map(indented, records)).encode(),
    "jq -s": lambda data, records: indented(records).encode(),
    "a Markdown fence": lambda data, records: f"```json\n{indented(records)}\n```\n".encode(),
    "one line": lambda data, records: json.dumps(records).encode(),
}


@pytest.mark.parametrize("format", DIALECTS)
def test_each_format_is_detected_and_opens_as_a_session(desk, format):
    assert desk.load(jsonl(samples.RECORDS[format])).format == format
    assert desk.context().dialect == DIALECTS[format]
    assert [state for *_, state in desk.calls()] == ["returned", "unknown"]
    assert "How many files are in the café folder? 文件" in desk.texts()
    assert not desk.bad


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("format", DIALECTS)
def test_a_file_saved_another_way_is_the_same_session(desk, format, saved):
    records = samples.RECORDS[format]
    desk.load(jsonl(records))
    other, data = desk.beside("other"), SAVED[saved](jsonl(records), records)
    assert other.load(data).format == format
    assert (other.request(), other.calls()) == (desk.request(), desk.calls())
    assert other.export() == data


def test_a_windows_code_page_is_named(desk):
    desk.load(jsonl([claude(0, "user", "café")]).decode().encode("cp1252"))
    assert "not UTF-8" in desk.bad[1]
    assert desk.texts() == ["caf\ufffd"]


@pytest.mark.parametrize(
    "record",
    [
        {"timestamp": "2026-01-01T00:00:00Z", "type": "click", "payload": {}},
        {"role": "admin", "content": "x"},
        {"type": "user", "message": "logged in", "sessionId": "1"},
        {"type": ["message"], "role": {}},
    ],
)
def test_other_logs_are_plain(desk, record):
    assert desk.load(jsonl([record] * 3)).format == "jsonl"


def test_a_named_format_wins_and_lasts(desk):
    assert desk.load(jsonl(samples.CLAUDE[:3]), format="jsonl").format == "jsonl"
    again = desk.load(jsonl(samples.CLAUDE))
    assert (again.format, again.added) == ("jsonl", len(samples.CLAUDE) - 3)


@pytest.mark.parametrize("saved", ["crlf", "jq -s"])
@pytest.mark.parametrize("named", [*DIALECTS, "jsonl"])
@pytest.mark.parametrize("format", DIALECTS)
def test_a_named_format_that_does_not_fit_is_told(desk, format, named, saved):
    data = SAVED[saved](jsonl(samples.RECORDS[format]), samples.RECORDS[format])
    expected = None if named in (format, "jsonl") else format
    assert desk.load(data, format=named).looks_like == expected
    if named != "jsonl":
        assert desk.load(data).looks_like == expected


def test_a_named_format_fits_if_any_record_is_in_it(desk):
    others = [{"n": n} for n in range(30)]
    assert desk.load(b"", format="pi").looks_like is None
    assert desk.load(jsonl(others), format="pi").looks_like == "jsonl"
    assert desk.load(jsonl(others + samples.PI[:1]), format="pi").looks_like is None


@pytest.mark.parametrize("data", [b'{"a":1}\r{"a":2}\r', b"1\r[2]", b'Starting\r{"a":1}\r', b'{"a":1}\r{"a\n'])
def test_lines_that_end_in_a_carriage_return_alone_are_named(desk, data):
    assert desk.load(data).added == 1
    assert "end in CR alone" in desk.bad[1]
    assert desk.export() == data


def test_another_programs_transcript_needs_another_tape(desk):
    desk.load(jsonl(samples.CLAUDE))
    with pytest.raises(SourceError, match="imported as claude-code"):
        desk.load(jsonl(samples.CODEX))
    assert desk.export() == jsonl(samples.CLAUDE)


@pytest.mark.parametrize("format", DIALECTS)
@pytest.mark.parametrize("odd", [None, 7, "x", [], [None], {}, {"type": []}, [{"type": {}}]])
def test_a_value_of_any_shape_in_any_place_is_kept(desk, format, odd):
    def spoil(value):
        yield odd
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for inner in spoil(value[key]):
                copy = value.copy()
                copy[key] = inner
                yield copy

    records = samples.RECORDS[format]
    data = jsonl(records + [spoilt for record in records for spoilt in spoil(record)])
    desk.load(data, format=format)
    assert desk.export() == data
    assert desk.calls()[0][3] == "returned"
    assert desk.context().messages


ODD = {
    "claude-code": [
        claude(
            1, "assistant", ["stray", {"type": "text"}, {"type": "novel"}, {"type": "tool_use", "id": "c", "name": "f"}]
        ),
        claude(2, "user", [result("c", {"found": 1})]),
    ],
    "codex": [
        codex(1, "response_item", type="ghost_snapshot", ghost_commit={}),
        codex(2, "response_item", type="function_call", call_id="c", name="f", arguments={}),
        codex(3, "response_item", type="function_call_output", call_id="c", output={"content": '{"found":1}'}),
    ],
    "openai-chat": [
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": {}}}]},
        {"role": "tool", "tool_call_id": "c", "content": {"found": 1}, "score": float("nan")},
    ],
}


@pytest.mark.parametrize("format", ODD)
def test_a_field_in_an_odd_shape_costs_no_call(desk, format):
    desk.load(jsonl(ODD[format]))
    assert desk.calls() == [("c", "f", {}, "returned")]
    sent = str(desk.context().messages)
    assert ('{"found":1}' in sent, "ghost" in sent, "novel" in sent) == (True, False, format == "claude-code")


def test_a_log_of_anthropics_messages_is_not_taken_for_chat(desk):
    messages = [record["message"] for record in samples.CLAUDE if "message" in record]
    assert desk.load(jsonl(messages)).format == "jsonl"


def test_a_line_of_nul_costs_no_message(desk):
    data = jsonl(talk(20)[:10]) + bytes(500) + b"\n" + jsonl(talk(20)[10:])
    desk.load(data)
    assert desk.texts() == [f"message {n}" for n in range(20)]
    assert desk.bad == {11: "holds NUL bytes"}
    assert desk.export() == data


def test_an_imported_session_goes_on_and_exports_without_what_was_added(desk):
    data = jsonl(samples.CLAUDE)
    desk.load(data)
    with Session(desk.tape) as session:
        session.result("toolu_2", "3 lines")
        session.add({"role": "assistant", "content": "Three lines."})
    assert desk.texts()[-1] == "Three lines."
    assert desk.load(data).added == 0
    assert desk.export() == data


class TestClaudeCode:
    def test_the_parts_of_a_response_are_one_message(self, desk):
        desk.load(jsonl(samples.CLAUDE))
        assert [block["type"] for block in desk.context().messages[1]["content"]] == ["tool_use"]

    def test_frames_have_their_records_times(self, desk):
        desk.load(jsonl(samples.CLAUDE))
        assert [frame.time for frame in desk.frames()] == [samples.seconds(n) for n in (0, 0, 1, 2, 3, 3, 4)]

    def test_a_result_before_its_call(self, desk):
        desk.load(jsonl([talk(1)[0], claude(2, "user", [result("t", "ok")]), claude(1, "assistant", [use("t")])]))
        assert desk.calls() == [("t", "Bash", {}, "returned")]
        assert desk.context().messages[2]["content"] == [result("t", "ok")]

    def test_a_compaction_leaves_its_summary(self, desk):
        summary = claude(5, "user", "So far.", isCompactSummary=True)
        desk.load(jsonl([*talk(4), boundary(4), summary, claude(7, "assistant", "Next.")]))
        assert desk.texts() == ["So far.", "Next."]
        assert len(desk.context(at=3).messages) == 4

    @pytest.mark.parametrize(
        "details", [{"preservedSegment": {"headUuid": "u3"}}, {"preservedMessages": {"uuids": ["u3"]}}]
    )
    def test_preserved_messages_follow_the_summary(self, desk, details):
        desk.load(jsonl([*talk(4), boundary(4, **details), claude(5, "user", "So far.", isCompactSummary=True)]))
        assert desk.texts() == ["So far.", "message 3"]

    def test_an_api_error_is_not_the_models_words(self, desk):
        desk.load(jsonl([*talk(1), claude(1, "assistant", [text("API Error: 529")], isApiErrorMessage=True)]))
        assert desk.texts() == ["message 0"]


class TestCodex:
    def test_the_first_session_meta_rules_and_developer_messages_stay(self, desk):
        parent = codex(0, "session_meta", id="c0", base_instructions={"text": "The parent's."})
        desk.load(jsonl([samples.CODEX[0], parent, *samples.CODEX[1:]]))
        assert desk.context().system == "You write code."
        assert desk.context().messages[0] == item("developer", "Ask before deleting.")

    def test_a_compaction_replaces_the_history(self, desk):
        compacted = codex(8, "compacted", message="", replacement_history=[item("user", "Kept.")])
        desk.load(jsonl([*samples.CODEX, compacted, codex(9, "response_item", **item("assistant", "Next."))]))
        assert (desk.context().system, desk.texts()) == ("You write code.", ["Kept.", "Next."])
        assert len(desk.calls()) == 2

    def test_an_older_compaction_has_only_a_summary(self, desk):
        desk.load(jsonl([*samples.CODEX, codex(8, "compacted", message="So far.")]))
        assert desk.texts() == ["So far."]

    def test_the_earliest_releases_wrote_bare_items(self, desk):
        header = {"id": "c1", "timestamp": samples.when(0), "instructions": None}
        items = [record["payload"] for record in samples.CODEX[1:6] if record["type"] == "response_item"]
        assert desk.load(jsonl([header, {"record_type": "state"}, *items])).format == "codex"
        assert desk.context().messages == items


class TestPi:
    @pytest.mark.parametrize("kept", [{"firstKeptEntryId": "e4"}, {"firstKeptEntryIndex": 4}])
    def test_a_compaction_keeps_from_the_entry_that_it_names(self, desk, kept):
        compaction = {"type": "compaction", "id": "e5", "parentId": "e4", "summary": "So far."} | kept
        desk.load(jsonl(samples.PI[:2]) + b"\n" + jsonl([*samples.PI[2:], compaction]))
        assert desk.texts()[0].endswith("So far.")
        assert desk.texts()[1] == "Two."

    @pytest.mark.parametrize("api", ["anthropic-messages", "openai-responses"])
    def test_no_thinking_goes_back(self, desk, api):
        thinking = {"type": "thinking", "thinking": "Hm.", "thinkingSignature": "c2ln"}
        desk.load(jsonl([*samples.PI[:2], pi(2, "assistant", [thinking, text("Two.")], api=api)]))
        assert desk.context().messages[1]["content"] == [text("Two.")]

    def test_images_failures_and_the_users_commands(self, desk):
        image = {"type": "image", "mimeType": "image/png", "data": "aGk="}
        failure = pi(3, "toolResult", [image], toolCallId="t1", isError=True)
        shell = pi(4, "bashExecution", None, command="make", output="no rule", exitCode=2)
        private = pi(5, "bashExecution", None, command="pass", output="x", excludeFromContext=True)
        desk.load(jsonl([*samples.PI[:3], failure, shell, private]))
        source = {"type": "base64", "media_type": "image/png", "data": "aGk="}
        blocks = [block for message in desk.context().messages[2:] for block in message["content"]]
        assert blocks == [
            result("t1", [text("The call failed."), {"type": "image", "source": source}]),
            text("The user ran a command.\n$ make\nno rule\n(exit status 2)"),
        ]


class TestChat:
    SECOND = ({"role": "user", "content": "Another run."}, {"role": "tool", "tool_call_id": "c1", "content": "?"})

    def test_a_document_is_cut_between_messages_and_each_run_starts_anew(self, desk):
        data = indented([{"task": 0, "traj": samples.CHAT, "trial": 0}, {"task": 1, "traj": self.SECOND}]).encode()
        desk.load(data)
        messages = [frame for frame in desk.frames() if frame.data.lstrip().startswith(b"{")]
        assert [frame.json() for frame in messages] == [*samples.CHAT, *self.SECOND]
        assert desk.request() == (None, [], [self.SECOND[0]])
        assert desk.context(at=messages[4].seq).system == "You count things."
        assert [state for *_, state in desk.calls()] == ["returned", "unknown"]
        assert desk.export() == data

    @pytest.mark.parametrize("keys", [("messages", "tools"), ("tools", "messages")])
    @pytest.mark.parametrize("lines", [1, 2])
    def test_a_request_brings_its_tools(self, desk, keys, lines):
        values = {"messages": samples.CHAT[:4], "tools": samples.TOOLS}
        data = jsonl([{key: values[key] for key in keys}] * lines)
        desk.load(data)
        assert desk.request() == ("You count things.", samples.TOOLS, samples.CHAT[1:4])
        assert desk.export() == data

    def test_a_harnesss_own_keys_go_to_meta(self, desk):
        answer = {"role": "tool", "content": "ok", "tool_call_ids": ["c1"], "agent": "main"}
        desk.load(indented({"history": [*samples.CHAT[:3], answer]}).encode())
        context = desk.context()
        assert context.messages[-1] == {"role": "tool", "content": "ok", "tool_call_id": "c1"}
        with Session(desk.tape, readonly=True) as session:
            assert session.meta(context.seqs[-1])["agent"] == "main"

    def test_a_document_cut_short_keeps_its_whole_messages(self, desk):
        whole = indented({"runs": [{"messages": samples.CHAT}]}).encode()
        data = whole[: whole.index(b"a.txt")]
        desk.load(data)
        assert desk.calls() == [("c1", "lookup", {"q": "x"}, "unknown")]
        assert ["breaks off" in fault for fault in desk.bad.values()] == [True]
        assert desk.export() == data
        desk.load(whole)
        assert [state for *_, state in desk.calls()] == ["returned", "unknown"]
        assert desk.export() == whole

    def test_a_document_without_messages_is_plain_lines(self, desk):
        data = indented({"users": [{"role": "admin"}]}).encode()
        assert desk.load(data).format == "jsonl"
        assert desk.export() == data


@pytest.mark.parametrize("format", DIALECTS)
def test_lines_far_into_a_file_get_the_same_kinds_times_and_faults(desk, format):
    marked = {
        "claude-code": boundary(5),
        "codex": codex(8, "compacted", message="So far."),
        "pi": {"type": "compaction", "summary": "So far.", "timestamp": samples.when(9)},
        "openai-chat": {"messages": samples.CHAT, "time": samples.START},
    }
    lines = jsonl([marked[format], *samples.RECORDS[format]]) + b'{"a":"\xe9"}\n[1]\n'
    count = lines.count(b"\n")
    desk.load(lines * 1000)
    stamps = [(frame.kind, frame.time, frame.seq + 1 in desk.bad) for frame in desk.frames()]
    assert stamps[-count:] == stamps[count : 2 * count]
    assert [bad for *_, bad in stamps[-3:]] == [False, True, True]
    assert stamps[-count][0].endswith((".compact", ".run"))


@pytest.mark.parametrize(
    ("data", "options", "dialect"),
    [
        (b'{"type":"summary","summary":"Nothing yet","leafUuid":"u"}\n', {}, "anthropic"),
        (b'{"type":"session","id":"s","cwd":"/"}\n', {}, "anthropic"),
        (b"", {"format": "codex"}, "responses"),
    ],
)
def test_a_transcript_without_messages_is_a_session_too(desk, data, options, dialect):
    desk.load(data, **options)
    assert (desk.context().dialect, desk.context().messages, desk.calls()) == (dialect, [], [])
    with Session(desk.tape) as s:
        s.add({"role": "user", "content": "Go on."})
    assert (desk.context().dialect, desk.texts(), desk.export()) == (dialect, ["Go on."], data)


def test_an_odd_block_or_call_does_not_cost_its_message(desk):
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    parts = [{"type": "image_url", "image_url": "x"}, {"type": "output_text", "text": "seen"}]
    answer = {"type": "tool_result", "tool_use_id": "a", "content": parts}
    asked = [{"type": "function_call"}, call | {"name": None}, call]
    desk.load(jsonl([claude(0, "assistant", asked), claude(1, "user", [answer])]))
    assert [message["content"] for message in desk.context().messages] == [
        [call],
        [answer | {"content": [{"type": "text", "text": "seen"}]}],
    ]

    rollout = desk.beside("codex")
    output = [{"type": "text", "text": "seen"}, {"type": "image", "data": "x"}]
    asked = codex(0, "response_item", type="function_call", call_id="a", name="f", arguments="{}")
    rollout.load(jsonl([asked, codex(1, "response_item", type="function_call_output", call_id="a", output=output)]))
    assert rollout.context().messages[1]["output"] == [{"type": "input_text", "text": "seen"}]

    chat = desk.beside("chat")
    calls = [{"id": "a", "function": {"name": None}}, {"id": "b", "function": {"name": "f", "arguments": "{}"}}]
    chat.load(jsonl([{"role": "assistant", "content": None, "tool_calls": calls}]))
    assert chat.calls() == [("b", "f", {}, "unknown")]
