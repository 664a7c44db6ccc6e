import csv
import os
import shutil
from pathlib import Path

import pytest

import tapehead
from tapehead.session import Session
from tapehead.transcripts import import_file
from tapehead.view import entries
from tests.query.support import record, tear
from tests.transcripts import samples

FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
MARKUP = '</script><!--<script><img src="x.png" onerror="window.ran=1"> &lt; $title ${data}'


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs Chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS.split())


@pytest.fixture
def view(browser, cli):
    """Write a tape's page and open it. The page may raise no error and load nothing."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    faults, loaded = [], set()
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: loaded.add(request.url))
    address = Path("page.html").resolve().as_uri()

    def show(path, *options, status=0):
        assert cli("view", path, "-o", "page.html", *options).status == status
        page.goto(address)
        return page

    yield show
    if folder := os.environ.get("TAPEHEAD_SCREENSHOTS"):
        page.screenshot(path=Path(folder, Path.cwd().name + ".png"), full_page=len(types(page)) < 30)
    page.close()
    assert (faults, loaded) == ([], {address})


def types(page):
    return page.locator("article").evaluate_all("all => all.map(article => article.classList[0])")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def search(page, words):
    page.fill("#search", words)
    page.press("#search", "Enter")


def is_on_screen(page, selector):
    return 0 <= page.locator(selector).bounding_box()["y"] < 900


def asking(*calls):
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": '{"path":"a.py"}'}} for id, name in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def user(words):
    return {"role": "user", "content": words}


def eventful(path):
    """A session with a call in each state, a crash, a compaction, a rewind and damage."""
    with Session(path, dialect="openai", compression=None) as session:
        session.configure(system="Be brief.")
        session.add(user("This will rot."))
        session.add(user("Fix the build."))
        session.add(asking(("c1", "read"), ("c2", "test"), ("c3", "deploy"), ("c4", "mail")))
        session.result("c2", "2 failed", error=True)
        session.result("c1", "print('hello')")
        session.dispatch("c3")
    with Session(tear(path), compression=None) as session:
        kept = session.add(user("Go on."))
        session.add({"role": "assistant", "content": "A wrong turn."})
        session.rewind(kept)
        session.compact(user("The build was broken."), keep_from=kept)
        session.add(asking(("c5", "delete")), defer=["c5"])
    return path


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
    assert texts(page, "article.rewound .text") == ["A wrong turn."]
    assert texts(page, ".compaction .text") == ["The build was broken."]
    asked, answer = (page.locator(side).first.bounding_box() for side in (".asked", ".answer"))
    assert answer["y"] == asked["y"] and answer["x"] > asked["x"]
    page.click("text=3 unanswered calls")
    assert texts(page, ".asked b") == ["deploy", "mail", "delete"]
    page.click("text=3 unanswered calls")
    assert len(types(page)) == 13


def test_damage_and_a_torn_tail_show_where_they_are(view):
    path = Path(eventful("run.tape"))
    path.write_bytes(path.read_bytes().replace(b"will rot", b"will r0t"))
    page = view(tear(path), status=4)
    assert types(page)[:3] == ["system", "damage", "message"]
    assert types(page)[-1] == "torn"
    assert "Frame 2 cannot be read" in page.text_content(".damage")
    tapehead.salvage(path, "saved.tape")
    assert types(view("saved.tape"))[:3] == ["system", "lost", "message"]


def test_text_from_the_tape_stays_text(view):
    with Session("<img src=x>$style.tape", dialect="openai") as session:
        session.add(user(MARKUP + "\x1b\u202e"))
        session.add(asking((MARKUP, MARKUP)))
        session.result(MARKUP, MARKUP)
        session.tape.append(MARKUP.encode(), kind="<b>")
    page = view(session.tape.path)
    assert page.title() == page.text_content("h1") == "<img src=x>$style.tape"
    assert texts(page, ".text") == [MARKUP + "\\x1b\\u202e", "a.py", MARKUP, MARKUP]
    assert texts(page, "article b") == ["user", MARKUP, "result", "<b>"]
    search(page, '<img src="x.png"')
    assert texts(page, "mark") == ['<img src="x.png"'] * 5
    assert (page.locator("img").count(), page.evaluate("window.ran")) == (0, None)


def test_a_long_plain_tape_is_reached_by_search_timeline_and_address(view):
    with tapehead.open("plain.tape", "x", durability="buffered") as tape:
        tape.append(b"\xff\x00", time=0)
        for n in range(1, 5000):
            tape.append(b"line\n" * 500 + b"A Needle (1+1)" if n in (3000, 4000) else b"frame %d" % n, time=n)
    page = view("plain.tape")
    assert set(types(page)) == {"frame"}
    assert texts(page, ".text")[:2] == ["2 bytes: ff 00", "frame 1"]
    page.click("text=4,000 later")
    assert is_on_screen(page, "[data-seq='1000']")
    search(page, "needle (1+")
    assert (texts(page, "mark"), page.text_content("#count")) == (["Needle (1+"] * 2, "1 of 2 found")
    page.locator("text=Show all").first.click()
    assert texts(page, ".text")[0].count("line") == 500
    page.click("a[href='#4000']")
    page.wait_for_selector("[data-seq='4001']")
    assert is_on_screen(page, "[data-seq='4000']")
    box = page.locator("#timeline").bounding_box()
    page.mouse.click(box["x"] + box["width"] - 1, box["y"] + 20)
    assert page.get_attribute(".current", "data-seq") == "4999"
    assert is_on_screen(page, ".current")


def test_a_result_before_its_call_is_beside_it(view):
    records = [
        samples.claude(0, "user", [samples.result("t1", "early")]),
        samples.claude(1, "assistant", [samples.use("t1"), samples.use("t2")]),
        samples.claude(2, "user", [samples.result("t9", "stray")]),
        samples.boundary(3),
        samples.claude(4, "user", "So far.", isCompactSummary=True),
        {"type": "summary", "summary": "a side record"},
    ]
    Path("run.jsonl").write_bytes(samples.jsonl(records))
    import_file("run.jsonl", "run.tape")
    page = view("run.tape")
    assert types(page) == ["call", "call", "result", "compaction"]
    assert texts(page, ".text") == ["early", "stray", "So far."]
    assert "1 frame with no message" in page.text_content("footer")
    assert types(view("run.tape", "--raw")) == ["frame"] * 6
    assert types(view("run.tape", "--start", 1, "--stop", 2)) == ["call", "call"]
    assert "this page leaves out" in texts(page, ".absent")[0]


def test_an_empty_tape_says_so(view):
    assert "no frames to show" in view(record("empty.tape", 0)).text_content("footer")


def test_the_largest_real_transcript(view, transcripts):
    with open(transcripts / "truth.tsv") as file:
        facts = list(csv.DictReader(file, delimiter="\t"))
    agents = [row for row in facts if row["file"].endswith(".jsonl")]
    largest = max(agents, key=lambda row: (transcripts / row["file"]).stat().st_size)
    import_file(transcripts / largest["file"], "real.tape")
    page = view("real.tape")
    page.click("nav >> text=/^[\\d,]+ calls$/")
    assert types(page) == ["call"] * int(largest["tool_calls"])
    assert texts(page, ".asked .state").count("unknown") == int(largest["unanswered_calls"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    call_id = texts(page, ".asked .id")[-1]
    search(page, call_id)
    assert texts(page, ".asked .id") == [call_id]


def test_limits_are_stated_and_nothing_is_half_written(cli, monkeypatch):
    monkeypatch.setattr(entries, "PAGE_SIZE_MAX", 5000)
    monkeypatch.setattr(entries, "TEXT_SIZE_MAX", 10)
    with tapehead.open("a.tape", "x") as tape:
        tape.extend([b"x" * 25] * 100)
    done = cli("view", "a.tape", "-o", "page.html")
    assert (done.status, os.listdir()) == (1, ["a.tape"])
    assert "--start and --stop" in done.err
    assert "15 more characters" in cli("view", "a.tape", "-o", "-", "--stop", 5).out
    assert cli("view", "a.tape", "-o", "a.tape", "--stop", 5).status == 1
    assert tapehead.verify("a.tape").frames == 100
