"""Sessions for the viewer's tests, and ways to look at their pages."""

import base64
import json
import re
from contextlib import suppress
from pathlib import Path

import tapehead
from tapehead.session import Session
from tapehead.transcripts import import_file
from tapehead.view import render
from tests.transcripts import samples

DESKTOP = {"width": 860, "height": 680}  # a larger one takes longer to paint
PHONE = {"width": 360, "height": 740}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
PNG_BYTES = base64.b64decode(PNG)


def user(words):
    return {"role": "user", "content": words}


def assistant(words):
    return {"role": "assistant", "content": words}


def asking(*calls, arguments=None):
    given = json.dumps(arguments or {"path": "a.py"})
    made = [{"id": id, "type": "function", "function": {"name": name, "arguments": given}} for id, name in calls]
    return {"role": "assistant", "content": None, "tool_calls": made}


def imported(records, name="run"):
    Path(f"{name}.jsonl").write_bytes(samples.jsonl(records))
    import_file(f"{name}.jsonl", f"{name}.tape")
    return f"{name}.tape"


def eventful(path):
    """A session with a call in each state, a crash, a compaction and a rewind."""
    with Session(path, dialect="openai", compression=None) as session:
        session.configure(system="Be brief.")
        session.add(user("This will rot."))
        session.add(user("Fix the build."))
        session.add(asking(("c1", "read"), ("c2", "test"), ("c3", "deploy"), ("c4", "mail")))
        session.result("c2", "2 failed", error=True)
        session.result("c1", "print('hello')")
        session.dispatch("c3")
    with open(path, "ab") as file:
        file.write(b"half")
    with Session(path, compression=None) as session:
        kept = session.add(user("Go on."))
        session.add(assistant("A wrong turn."))
        session.rewind(kept)
        session.compact(user("The build was broken."), keep_from=kept)
        session.add(asking(("c5", "delete")), defer=["c5"])
    return path


def spoil(path, *words):
    """Damage the frames of an uncompressed tape that hold these words."""
    data = Path(path).read_bytes()
    for word in words:
        assert word in data
        data = data.replace(word, word.swapcase())
    Path(path).write_bytes(data)
    return path


def data_in(html):
    return json.loads(re.search(rb'<script id="data" type="application/json">(.*?)</script>', html)[1])


def data_of(path, *numbers, **options):
    """What a tape's page gives to its script."""
    with tapehead.open(path) as tape:
        return data_in(render(tape, *numbers, **options))


def types(page):
    return page.evaluate("[...document.querySelectorAll('article')].map(article => article.classList[0])")


def texts(page, selector):
    return page.evaluate("selector => [...document.querySelectorAll(selector)].map(each => each.textContent)", selector)


def seen(page, selector):
    """The text that is not folded away."""
    return page.evaluate("selector => document.querySelector(selector).innerText", selector)


def click(page, selector):
    """With the mouse, where the element is. Playwright's own click takes longer than the rest of a test."""
    place = """selector => {
        const element = document.querySelector(selector);
        const under = element.closest("header") ? 0 : document.querySelector("header")?.offsetHeight;
        const box = () => element.getBoundingClientRect();
        if (box().top < under || box().bottom > innerHeight) element.scrollIntoView({ block: "center" });
        return [box().x + box().width / 2, box().y + box().height / 2];
    }"""
    page.mouse.click(*page.evaluate(place, selector))


def choose(page, words):
    click(page, f"#filters > :nth-child({texts(page, '#filters > *').index(words) + 1})")


def search(page, words):
    """As if the words were pasted."""
    page.evaluate(
        """words => {
            const field = document.getElementById("search");
            field.focus();
            field.value = words;
            field.dispatchEvent(new Event("input"));
        }""",
        words,
    )
    page.keyboard.press("Enter")


def top_of(page, selector):
    """How far below the header an element begins."""
    return page.evaluate(
        "selector => document.querySelector(selector).getBoundingClientRect().top"
        " - document.querySelector('header').getBoundingClientRect().bottom",
        selector,
    )


def is_in_sight(page, selector):
    """Whether the element's start is on the screen, with nothing over it."""
    return page.evaluate(
        """selector => {
            const element = document.querySelector(selector), [box] = element.getClientRects();
            const topmost = box && document.elementFromPoint(box.x + Math.min(20, box.width / 2), box.y + 5);
            return element.contains(topmost ?? null);
        }""",
        selector,
    )


def address(page):
    return page.evaluate("location.hash")


def until(page, condition):
    """Playwright's own wait needs an `eval` that the page's policy forbids."""
    from playwright.sync_api import Error

    for _ in range(400):
        with suppress(Error):  # one document is giving way to the next
            if page.evaluate(condition):
                return
        page.wait_for_timeout(25)
    raise AssertionError(f"never true: {condition}")


def back(page, steps=-1):
    page.evaluate(
        """steps => new Promise(done => {
            addEventListener("popstate", () => done(), { once: true });
            history.go(steps);
        })""",
        steps,
    )


def scroll(page, distance):
    """Scroll, and wait until the page has noted the new place."""
    page.evaluate(
        """distance => new Promise(done => {
            const before = history.state;
            scrollBy(0, distance);
            const timer = setInterval(() => history.state !== before && done(clearInterval(timer)), 20);
        })""",
        distance,
    )
