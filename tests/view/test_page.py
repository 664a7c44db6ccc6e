"""What a page shows, in each browser."""

import csv
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import tapehead
from tapehead.session import Session
from tapehead.transcripts import import_file
from tests.query.support import record, tear
from tests.transcripts import samples
from tests.transcripts.samples import claude, result, text, use
from tests.view import screenshot
from tests.view.support import (
    DESKTOP,
    PNG,
    PNG_BYTES,
    address,
    asking,
    assistant,
    back,
    choose,
    click,
    data_in,
    eventful,
    imported,
    is_in_sight,
    search,
    seen,
    spoil,
    texts,
    types,
    until,
    user,
)

MARKUP = '</script><!--<script><img src="x.png" onerror="window.ran=1"> &lt; $title ${data}'


@pytest.fixture
def server():
    """An address on this machine, and the list of the paths that were asked of it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(b'<!doctype html><link rel="icon" href="data:,">')

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}", asked
        listening.shutdown()


def test_each_answer_of_the_overview_leads_to_its_place(view):
    page = view(screenshot.record("."))
    assert texts(page, ".card h2") == ["Asked", "Ended", "2 files changed", "1 failure", "Tokens", "Time"]
    assert all(is_in_sight(page, f".card:nth-child({n + 1})") for n in range(6))
    assert texts(page, ".asked-for .lead") == [screenshot.REQUEST]
    assert "With an answer" in seen(page, ".ended") and "NameError" in seen(page, ".failures")
    assert texts(page, ".files .item") == ["shop/invoice.py+4−22 edits", "tests/test_invoice.py+71 edit"]
    assert texts(page, ".figures span")[::3] == ["2,480input", "118 sin all"]
    for card, id in {"asked-for": "0", "ended": "13", "failures": "6", "tokens": "2", "time": "0"}.items():
        click(page, f".{card} .item")
        assert page.evaluate("document.activeElement.dataset.id") == id
        assert is_in_sight(page, f"[data-id='{id}']")
        back(page)
    click(page, ".files .item")
    assert texts(page, ".file .label") == ["shop/invoice.py"] * 2
    assert texts(page, ".removed")[0].startswith("-    return sum(round(")
    assert "monospace" in page.evaluate("getComputedStyle(document.querySelector('.added')).fontFamily")


def test_a_session_shows_each_call_beside_its_result_and_state(view):
    page = view(eventful("run.tape"))
    assert types(page) == [
        *("system", "message", "message", "call", "call", "call", "call", "repair"),
        *("message", "message", "rewind", "compaction", "call"),
    ]
    assert texts(page, ".asked b") == ["read", "test", "deploy", "mail", "delete"]
    assert texts(page, ".asked .state") == ["returned", "failed", "unknown", "not run", "deferred"]
    assert texts(page, ".answer .text") == ["print('hello')", "2 failed"]
    assert [step.split()[0] for step in texts(page, ".step")] == ["dispatched", "unknown", "not", "deferred"]
    assert texts(page, "article.taken-back p") == ["A wrong turn."]
    assert page.evaluate("getComputedStyle(document.querySelector('.taken-back')).opacity") == "0.6"
    assert texts(page, ".compaction p") == ["The build was broken."]
    assert texts(page, ".system .shut") == ["Be brief."] and not is_in_sight(page, ".system .plain")
    asked, answer = (page.locator(side).first.bounding_box() for side in (".asked", ".answer"))
    assert answer["y"] == asked["y"] and answer["x"] > asked["x"]
    choose(page, "3 unanswered calls")
    assert texts(page, ".asked b") == ["deploy", "mail", "delete"]
    choose(page, "3 unanswered calls")
    assert len(types(page)) == 13


def test_markdown_images_searches_errors_and_notices(view):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    answer = "# Plan\n\n1. **Run** `make`\n\n| a | b |\n| - | -: |\n| 1 | 2 |\n\n```diff\n-x = 10\n+x = 11\n```"
    looked = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "tape drives"}}
    error = "\n".join(f"line {n}" for n in range(500)) + "\n\x1b[31mKeyError: 'x'\x1b[0m"
    records = [
        claude(0, "user", [text("<system-reminder>Be good.</system-reminder>"), text("See this."), image]),
        claude(1, "assistant", [text(answer), looked, text("Found."), use("t1"), use("t2")]),
        claude(2, "user", [result("t1", error, is_error=True), result("t2", [image])]),
        claude(3, "user", "Caveat: " + "words " * 99 + "secret", isMeta=True),
        claude(4, "assistant", [text("API Error: 529")], isApiErrorMessage=True),
        claude(5, "user", "[Request interrupted by user]"),
    ]
    page = view(imported(records))
    assert types(page) == [
        *("message", "message", "search", "message", "call", "call", "notice", "error", "notice", "aborted")
    ]
    shown = texts(page, ".markdown :is(h1, li strong, li code, td.right, .added b)")
    assert shown == ["Plan", "Run", "make", "2", "1"]
    assert "monospace" in page.evaluate("getComputedStyle(document.querySelector('code')).fontFamily")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1, 1]
    assert texts(page, ".search .text") == ["web search", "s1", "query", "tape drives"]
    assert texts(page, "article:is(.error, .aborted) b") == ["provider error", "aborted turn"]
    assert "See this." in seen(page, "article") and "Be good." not in seen(page, "article")
    assert seen(page, ".answer").endswith("line 499\nKeyError: 'x'") and "line 250" not in seen(page, ".answer")
    assert "secret" not in seen(page, ".notice")
    click(page, ".notice .fold")
    assert "secret" in seen(page, ".notice")


def test_text_from_the_tape_stays_text_and_nothing_is_requested(view, server):
    url, asked = server
    svg = "data:image/svg+xml;base64,PHN2Zy8+"
    markdown = (
        f"![a]({url}/a.png) [b]({url}/b) [c](javascript:window.ran=1) [d](data:text/html,x) ![e]({svg}) "
        f'<javascript:window.ran=1> [f](//127.0.0.1/f) <img src="{url}/g.png"> <a href="{url}/h">h</a>'
    )
    with Session("<img src=x>$style.tape", dialect="openai") as session:
        session.add(user(MARKUP + "\x1b\u202e"))
        session.add(asking((MARKUP, MARKUP), arguments={MARKUP: MARKUP}))
        session.result(MARKUP, MARKUP)
        session.tape.append(MARKUP.encode(), kind="<b>")
        session.add(user([{"type": "image_url", "image_url": {"url": each}} for each in (f"{url}/i.png", svg)]))
        session.add(assistant(markdown))
    page = view(session.tape.path)
    assert page.title() == page.text_content("h1") == "<img src=x>$style.tape"
    assert texts(page, "article .text")[:9] == [
        *("user", MARKUP + "\\x1b\\u202e\n", MARKUP, MARKUP, MARKUP, MARKUP, MARKUP, "<b>", MARKUP)
    ]
    assert page.evaluate("[...document.querySelectorAll('.markdown a')].map(a => a.href)") == [f"{url}/b"]
    assert "(javascript:window.ran=1)" in texts(page, ".markdown")[-1]
    search(page, '<img src="x.png"')
    assert texts(page, "mark") == ['<img src="x.png"'] * 7
    back(page)
    assert page.evaluate("[document.images.length, window.ran ?? 0]") == [0, 0]
    page.goto(f"{url}/control")  # the browser could have reached the server
    assert asked == ["/control"]


def test_losses_show_where_they_are(view):
    page = view(tear(spoil(eventful("run.tape"), b"will rot", b"2 failed")), status=4)
    assert types(page)[:3] == ["system", "damage", "message"]
    assert types(page)[-1] == "torn"
    assert "Frame 2 is damaged" in seen(page, ".damage")
    assert texts(page, ".asked .state")[:4] == ["returned", "lost", "unknown", "unknown"]
    assert texts(page, ".answer .absent")[0].startswith("Its result is lost")
    click(page, ".losses .item")
    assert address(page) == "#2" and is_in_sight(page, ".damage")


def test_a_result_before_its_call_is_beside_it(view, cli):
    records = [
        claude(0, "user", [result("t1", "early")]),
        claude(1, "assistant", [use("t1"), use("t2")]),
        claude(2, "user", [result("t9", "stray")]),
        samples.boundary(3),
        claude(4, "user", "So far.", isCompactSummary=True),
        {"type": "summary", "summary": "a side record"},
    ]
    page = view(imported(records))
    assert types(page) == ["call", "call", "result", "compaction"]
    assert texts(page, "article .part .text") == ["early", "stray", "So far.\n"]
    assert "1 frame with no message" in page.text_content("footer")
    raw = data_in(cli("view", "run.tape", "--raw", "-o", "-").data)
    assert [entry["type"] for entry in raw["entries"]] == ["frame"] * 6
    assert types(view("run.tape", "--start", 1, "--stop", 2)) == ["call", "call"]
    assert "this page leaves out" in texts(page, ".answer .absent")[0]


def test_plain_frames_and_an_empty_tape(view):
    assert "no frames to show" in view(record("empty.tape", 0)).text_content("footer")
    with tapehead.open("plain.tape", "x") as tape:
        tape.extend([b"\xff\x00", b"**words**", PNG_BYTES, b""])
    page = view("plain.tape")
    assert types(page) == ["frame"] * 4
    assert texts(page, ".code") == ["2 bytes: ff 00", "**words**"]
    until(page, "document.images[0].naturalWidth === 1")


def test_a_subagent_is_linked_from_its_call_and_back(view):
    call = use("t1", "Agent", prompt="Count the birds.")
    talk = [*samples.talk(40), claude(40, "assistant", [call]), claude(41, "user", [result("t1", "Nine.")])]
    imported(talk, "main")
    imported([claude(0, "user", "Count the birds.", isSidechain=True)], "agent-a1")
    page = view(".", output="pages/")
    assert texts(page, ".sessions > li > a b, .sessions li li b") == ["message 0", "subagentCount the birds."]
    for link, name in [("a[href='main.html']", "main"), ("a.subagent", "agent-a1"), (".ups a + a", "main")]:
        click(page, link)
        page.wait_for_selector(f"#name:text-is('{name}.tape')")
    assert is_in_sight(page, "[data-id='40']")
    page.evaluate("history.go(-2)")
    until(page, "location.hash.startsWith('#3') && document.readyState === 'complete'")
    assert is_in_sight(page, "a.subagent")


def test_the_largest_real_transcript(view, transcripts):
    with open(transcripts / "truth.tsv") as file:
        facts = list(csv.DictReader(file, delimiter="\t"))
    agents = [row for row in facts if row["file"].endswith(".jsonl")]
    largest = max(agents, key=lambda row: (transcripts / row["file"]).stat().st_size)
    import_file(transcripts / largest["file"], "real.tape")
    page = view("real.tape")
    assert f"{int(largest['tool_calls']):,} calls" in texts(page, "#filters > *")
    assert page.evaluate("document.documentElement.scrollWidth") <= DESKTOP["width"]
    page.keyboard.press("End")
    call_id = texts(page, ".asked .id")[-1]
    search(page, call_id)
    assert texts(page, ".asked .id") == [call_id]
    unanswered = [words for words in texts(page, "#filters > *") if "unanswered" in words]
    assert sum(int(words.split()[0]) for words in unanswered) == int(largest["unanswered_calls"])
