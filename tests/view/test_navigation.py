"""Getting about a page, in each browser."""

import pytest

import tapehead
from tests.transcripts.samples import claude, result, text, use
from tests.view.support import (
    PHONE,
    address,
    back,
    choose,
    click,
    imported,
    is_in_sight,
    scroll,
    search,
    seen,
    texts,
    top_of,
    types,
    until,
)

FOCUSED = "document.activeElement.closest('[data-id]')?.dataset.id"
LONG = "\n".join(f"line {n}" for n in range(100))


@pytest.fixture
def steps():
    """Frame 2n+1 has some words and two calls, and the next frame their results, of which the second fails."""
    records = [claude(0, "user", "Begin.")]
    for n in range(20):
        records.append(claude(2 * n + 1, "assistant", [text(f"Step {n}."), use(f"a{n}"), use(f"b{n}", command="make")]))
        records.append(claude(2 * n + 2, "user", [result(f"a{n}", "fine"), result(f"b{n}", LONG, is_error=True)]))
    return imported(records)


@pytest.fixture
def plain():
    with tapehead.open("plain.tape", "x", durability="buffered") as tape:
        for n in range(2000):
            tape.append(b"frame %d" % n, time=n)
    return "plain.tape"


def test_back_returns_to_the_same_place_in_a_list_a_filter_and_a_search(view, steps):
    page, entry = view(steps), "[data-id='21.2']"
    there = leave_and_return(page, entry, "#top")
    back(page, 1)
    assert (address(page), top_of(page, entry)) == there
    choose(page, "20 failures")
    leave_and_return(page, entry, f"{entry} .place")
    search(page, "make")
    leave_and_return(page, entry, f"{entry} .place")
    assert page.input_value("#search") == "make"


def leave_and_return(page, entry, link):
    """It returns the address and the entry's place in the view that the link led to."""
    scroll(page, top_of(page, entry) - 123)
    click(page, f"{entry} .fold")
    left = address(page), types(page), top_of(page, entry), seen(page, entry)
    click(page, link)
    assert len(types(page)) == 61 and top_of(page, entry) != left[2]
    there = address(page), top_of(page, entry)
    back(page)
    assert (address(page), types(page), top_of(page, entry), seen(page, entry)) == left
    assert page.evaluate(FOCUSED) in ("21.2", address(page)[1:])
    return there


def test_the_address_follows_the_view_and_tells_entries_of_one_frame_apart(view, steps):
    page = view(steps, at="#21.1")
    assert texts(page, ".current .id") == ["a10"] and is_in_sight(page, ".current")
    page.evaluate("location.hash = '22.1'")  # a result
    until(page, f"{FOCUSED} === '21.2'")
    scroll(page, top_of(page, "[data-id='31']") + 5)
    assert address(page) == "#31"
    before = page.evaluate("history.length")
    page.keyboard.press("/")
    for typed in ("step", "step 1"):
        page.keyboard.type(typed.removeprefix(page.input_value("#search")))
        until(page, f"decodeURIComponent(location.hash).endsWith('q={typed}')")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert address(page) == "#21&q=step%201&match=2"
    assert page.evaluate("history.length") <= before + 1
    page.reload()
    assert (page.input_value("#search"), seen(page, "#count")) == ("step 1", "2 of 11")
    assert is_in_sight(page, "[data-id='21'] mark.current")


def test_search_steps_through_every_match_folded_ones_too(view):
    filler = "\n".join(f"filler {n}" for n in range(80))
    edit = {"file_path": "a", "old_string": f"a (1+1)\n{filler}\nold", "new_string": f"a (1+1)\n{filler}\nnew"}
    records = [
        claude(0, "user", f"<system-reminder>{filler} A (1+1)</system-reminder>"),
        claude(1, "assistant", [text(f"**a** (1+1)\n\n{filler}\n\na (1+1)"), use("t1", "Edit", **edit)]),
        claude(2, "user", [result("t1", f"{filler}\na (1+1) a (1+1)\n" * 2 + filler + "\nz" * 120)]),
    ]
    page = view(imported(records))
    assert len(texts(page, ".line")) == 5  # folded lines are built when they are needed
    click(page, ".diff .fold")
    assert len(texts(page, ".line")) == 83
    search(page, "a (1+")
    places = set()
    for n in range(8):
        assert seen(page, "#count") == f"{n + 1} of 8"
        assert "".join(texts(page, "mark.current")).lower() == "a (1+" and is_in_sight(page, "mark.current")
        places.add(page.evaluate("[...document.querySelectorAll('mark')].findIndex(mark => mark.matches('.current'))"))
        page.keyboard.press("Enter")
    assert len(places) == 8 and seen(page, "#count") == "1 of 8"
    search(page, "filler 4")
    assert len(texts(page, ".line mark")) == 11
    search(page, "z")  # more matches than are marked at a time
    page.keyboard.press("Shift+Enter")
    assert seen(page, "#count") == "120 of 120" and is_in_sight(page, "mark.current")
    page.keyboard.press("Escape")
    assert page.evaluate(FOCUSED) == "1.1"


def test_a_long_tape_is_reached_by_keys_scrolling_timeline_and_address(view, plain):
    page = view(plain)
    assert len(types(page)) < 1000
    last = types(page).count("frame") - 1
    scroll(page, 10**6)
    assert is_in_sight(page, f"[data-id='{last}']") and len(texts(page, f"[data-id='{last + 100}']")) == 1
    page.keyboard.press("End")
    assert is_in_sight(page, "[data-id='1999']") and is_in_sight(page, "footer")
    assert (address(page), page.evaluate(FOCUSED)) == ("#1999", "1999")
    page.keyboard.press("Home")
    assert is_in_sight(page, "h1")
    box = page.locator("#timeline").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + 20)
    assert 900 < int(page.evaluate(FOCUSED)) < 1000 and is_in_sight(page, ".current")


def test_the_focus_follows_the_view_and_is_never_under_the_header(view, steps):
    page = view(steps, at="#21")
    assert page.evaluate(FOCUSED) == "21"
    for key in ["Shift+Tab"] * 8 + ["Tab"] * 2:
        page.keyboard.press(key)
        assert top_of(page, ":focus") >= 0 and is_in_sight(page, ":focus")
    scroll(page, top_of(page, "[data-id='33']"))
    page.keyboard.press("Tab")
    assert page.evaluate(FOCUSED) == "33"
    page.evaluate("document.querySelector('#filters > :last-child').focus()")
    page.keyboard.press("Tab")
    assert page.evaluate(FOCUSED) == "33"


def test_on_a_phone_the_controls_stay_in_reach_and_are_large(view, steps):
    page = view(steps, size=PHONE)
    too_small = """[...document.querySelectorAll("a, button, input, select")].filter(each => {
        const { width, height } = each.getBoundingClientRect();
        return width && Math.min(width, height) < 44;
    }).map(each => each.outerHTML)"""
    assert page.evaluate(too_small) == []
    click(page, "#end")
    assert is_in_sight(page, "footer")
    page.select_option("#menu", "failures")
    search(page, "line 50")
    click(page, "#next")
    assert seen(page, "#count") == "2 of 20" and is_in_sight(page, "mark.current")
    assert all(is_in_sight(page, f"#{id}") for id in ("search", "menu", "top", "end", "previous", "next"))
    assert page.evaluate(too_small) == []
    assert page.evaluate("document.querySelector('header').offsetHeight") < PHONE["height"] / 6
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.evaluate("location.hash = '21'")
    until(page, "history.state?.offset > 0 && location.hash === '#21'")
    page.set_viewport_size({"width": PHONE["height"] + 100, "height": PHONE["width"]})  # turned on its side
    until(page, "innerWidth > innerHeight && Math.abs(list.offsetOf(document.querySelector('.current'))) < 20")
    assert page.evaluate(too_small) == []
