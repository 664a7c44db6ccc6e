"""Makes docs/view.png from a made-up session: python -m tests.view.screenshot"""

import tempfile
from pathlib import Path

import tapehead
from tapehead.transcripts import import_file
from tapehead.view import render
from tests.transcripts.samples import claude, jsonl, result, text, use
from tests.view import browsers

REQUEST = "Invoices with a discount are sometimes a cent short. Find out why, fix it, and add a test."
OLD = """def total(lines, discount):
    amounts = [line.price * line.count for line in lines]
    return sum(round(amount * (1 - discount), 2) for amount in amounts)
"""
NEW = """def total(lines, discount):
    amounts = [line.price * line.count for line in lines]
    return (sum(amounts) * (1 - discount)).quantize(CENT, ROUND_HALF_UP)
"""
IMPORTS = "from decimal import Decimal\n", 'from decimal import ROUND_HALF_UP, Decimal\n\nCENT = Decimal("0.01")\n'
TEST = """from decimal import Decimal

from shop.invoice import Line, total


def test_a_discount_is_rounded_once():
    assert total([Line(Decimal("0.35"), 1)] * 3, Decimal("0.1")) == Decimal("0.95")
"""
FAILURE = "Exit code 1\nFAILED tests/test_invoice.py - NameError: name 'CENT' is not defined"
ANSWER = """Fixed. `total()` rounded **each line** after the discount, so the errors added up. It now rounds once.

All 42 tests pass, with a new one for three lines of 0.35."""


def records():
    """Each step is its second, who speaks, and what they say."""
    invoice = {"file_path": "/home/you/shop/shop/invoice.py"}
    steps = [
        (0, "user", REQUEST),
        (9, "assistant", [text("`total()` rounds each line. It should round the sum.")]),
        (14, "assistant", [use("toolu_01", "Edit", **invoice, old_string=OLD, new_string=NEW)]),
        (15, "user", [result("toolu_01", "The file has been updated.")]),
        (41, "assistant", [use("toolu_02", "Write", file_path="/home/you/shop/tests/test_invoice.py", content=TEST)]),
        (42, "user", [result("toolu_02", "File created.")]),
        (50, "assistant", [use("toolu_03", command="pytest -q")]),
        (68, "user", [result("toolu_03", FAILURE, is_error=True)]),
        (75, "assistant", [text("I left out the constant.")]),
        (81, "assistant", [use("toolu_04", "Edit", **invoice, old_string=IMPORTS[0], new_string=IMPORTS[1])]),
        (82, "user", [result("toolu_04", "The file has been updated.")]),
        (90, "assistant", [use("toolu_05", command="pytest -q")]),
        (109, "user", [result("toolu_05", "42 passed in 17.80s")]),
        (118, "assistant", [text(ANSWER)]),
    ]
    for n, (second, role, content) in enumerate(steps):
        when = f"2026-05-28T09:{30 + second // 60}:{second % 60:02}Z"
        record = claude(n, role, content, cwd="/home/you/shop", gitBranch="main", timestamp=when)
        if role == "assistant":
            usage = {"input_tokens": 310, "output_tokens": len(str(content)) // 3, "cache_read_input_tokens": 9000 + n}
            record["message"] |= {"model": "", "usage": usage}
        yield record
    yield {"type": "custom-title", "sessionId": "s1", "customTitle": "Fix the rounding of discounts"}


def record(folder):
    Path(folder, "invoice.jsonl").write_bytes(jsonl(records()))
    import_file(Path(folder, "invoice.jsonl"), path := Path(folder, "invoice.tape"))
    return path


def main():
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        with tapehead.open(record(folder)) as tape:
            (html := Path(folder, "invoice.html")).write_bytes(render(tape))
        browser = browsers.launch(playwright, "chromium", folder)
        page = browser.new_page(viewport={"width": 1100, "height": 950})
        page.goto(html.as_uri())
        page.screenshot(path=Path(__file__).parents[2] / "docs" / "view.png")
        browser.close()


if __name__ == "__main__":
    main()
