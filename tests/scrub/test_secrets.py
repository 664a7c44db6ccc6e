import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapehead.format import SCRUB_MARKER
from tapehead.scrub.secrets import MARKER, mask
from tests.scrub import fakes
from tests.scrub.fakes import letters

TOKENS = [
    fakes.API_KEY,
    fakes.GITHUB,
    fakes.AWS,
    fakes.JWT,
    fakes.PRIVATE_KEY,
    "sk-" + "proj-" + letters(120),
    "sk-" + letters(32, "0123456789abcdef"),
    "sk_" + "live_" + letters(24),
    "github_" + "pat_" + letters(22) + "_" + letters(59),
    "glpat" + "-" + letters(20),
    "AIza" + letters(35),
    "xox" + "b-1234567890-1234567890-" + letters(24),
    "hf" + "_" + letters(34),
    "npm" + "_" + letters(36),
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:8])
@pytest.mark.parametrize("text", ["{}", "use {}, then go", "é{}。", r"a\n{}\n", "?k%3D{}&b", "\x1b[32m{}\x1b[0m"])
def test_a_token_is_masked_and_the_text_around_it_stays(token, text):
    assert mask(text.format(token)) == text.format(MARKER)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("postgres://app:{}@db:5432/shop", "hunter"),
        ("redis://:{}@10.0.0.1", "p@ss!w0rd#"),
        ("DB_PASSWORD={} ./run", "swordfish"),
        ('{{"password": "{}"}}', "hunter22"),
        (r"{{\"api_key\":\"{}\"}}", letters(32)),
        ("the password is {}.", fakes.PASSWORD),
        ("aws_secret_access_key = {}", letters(19) + "/" + letters(20)),
        ("my access token is {} for now", letters(40, "0123456789abcdef")),
        ("curl -H 'Authorization: Bearer {}'", letters(40)),
        ("Authorization: Basic {}", letters(22) + "=="),
    ],
)
def test_a_value_is_known_by_what_stands_before_it(text, value):
    assert mask(text.format(value)) == text.format(MARKER)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"page_token": letters(40), "nextPageToken": letters(41), "cache_key": letters(32)}),
        json.dumps({"page_token": "eyJ" + letters(60)}),
        "task-list-of-things-to-do-2024-and-later, sk-learn-model-selection-guide",
        "password = request.form.password2; api_key = load_the_api_key_v2(path); token: CancellationTokenSource",
        "postgres://user:${PASSWORD}@db postgres://user:password@db http://localhost:8080/@scope",
        "API_KEY=your-api-key-goes-here-123 password: string",
        "commit " + letters(40, "0123456789abcdef"),
        'if line == "-----BEGIN PRIVATE KEY-----": start()',
        letters(50) + fakes.AWS + letters(50),
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    assert mask(text) == text


def test_a_private_key_is_masked_when_numbered_escaped_or_cut_short():
    numbered = "\n".join(f"{n:6}→{line}" for n, line in enumerate(fakes.PRIVATE_KEY.split("\n")))
    for text in numbered, json.dumps(fakes.PRIVATE_KEY):
        assert not any(line in mask(text) for line in fakes.KEY_LINES)
    cut = fakes.PRIVATE_KEY.partition(fakes.KEY_LINES[3])[0]
    assert mask(cut + "and so on") == MARKER + "\nand so on"


@given(st.lists(st.text(st.characters()) | st.sampled_from([*TOKENS, fakes.DATABASE_URL, "password=", "\ud800"])))
def test_masking_twice_changes_nothing_more(parts):
    once = mask(" ".join(parts))
    assert mask(once) == once


@pytest.mark.parametrize(
    "unit", ["sk-", "-eyJaaaaaaaa", "://a:", "password=", "key: ", "token=a_", "-----BEGIN PRIVATE KEY-----", "ya29."]
)
def test_a_long_run_of_near_misses_ends(unit):
    # A pattern that rescanned the run from each start would take hours over this.
    assert mask(unit * (500_000 // len(unit)) + " end").endswith(" end")


def test_importing_and_sessions_know_the_same_marker():
    assert MARKER == SCRUB_MARKER
