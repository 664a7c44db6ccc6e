"""Each form that a secret takes in a payload, and each thing that must stay."""

import json
import pickle
from urllib.parse import quote

import msgspec
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tapehead.scrub import SecretError, scrub
from tapehead.scrub.finder import Finder
from tapehead.scrub.payloads import Cleaner
from tapehead.scrub.secrets import MARKER
from tests.scrub import fakes
from tests.scrub.fakes import letters
from tests.scrub.support import payloads, write


@pytest.fixture
def scrubbed(tmp_path):
    def run(*data, secrets=(), kind="event", **options):
        path = write(tmp_path / f"{len(list(tmp_path.iterdir()))}.tape", *data, kind=kind)
        run.result = scrub(path, secrets, **options)
        return payloads(path)

    return run


@given(
    core=st.text('"\\/\n\tu0é😀 n', max_size=6),
    around=st.tuples(*2 * [st.text('"\\\n é😀un', max_size=4)]),
    escapes=st.lists(st.sampled_from(["ascii", "utf-8", "slashes"]), max_size=4),
)
def test_a_secret_is_removed_under_any_nesting_of_json(core, around, escapes):
    def wrap(text):
        for style in escapes:
            text = json.dumps({"k": text}, ensure_ascii=style == "ascii")
            text = text.replace("/", "\\/") if style == "slashes" else text
        return text.encode()

    assume(not around[0].endswith("\\"))
    secret = f"Qx{core}7z"
    cleaned = Cleaner(Finder([secret.encode()])).payload(wrap(secret.join(around)), "event", detect=False)
    assert cleaned == wrap(MARKER.join(around))


@given(st.text('"\\:,n1 {}a', min_size=4, max_size=6), st.lists(st.text('"\\:,\n1 {}a') | st.integers()))
def test_json_stays_json_whatever_the_secret(secret, items):
    data = json.dumps({"a": [secret, "\n" + secret[1:], *items], secret: 1111}).encode()
    cleaned = json.loads(Cleaner(Finder([secret.encode()])).payload(data, "event", detect=False))
    assert secret not in cleaned
    assert all(
        secret not in item
        for value in cleaned.values()
        if isinstance(value, list)
        for item in value
        if isinstance(item, str)
    )


def test_other_spellings(scrubbed):
    secret = "p@ss w/örd'1"
    forms = [quote(secret, safe=""), "".join(f"\\u{ord(c):04X}" for c in secret), secret.replace("'", "\\'")]
    assert scrubbed(*(f"<{form}>" for form in forms), secrets=[secret]) == 3 * [f"<{MARKER}>".encode()]


def test_no_other_byte_changes(scrubbed):
    line = '\ufeff{ "n": 0.000009,"s":"\\u00e9 %s" }\r'
    assert scrubbed(line % "hunter2", secrets=["hunter2"]) == [(line % MARKER).encode()]


@pytest.mark.parametrize("secret", ["abcd", "hunter2hunter2", fakes.API_KEY])
@pytest.mark.parametrize(
    ("dumps", "loads"), [(pickle.dumps, pickle.loads), (msgspec.msgpack.encode, msgspec.msgpack.decode)]
)
def test_a_binary_payload_keeps_its_length_and_still_decodes(scrubbed, secret, dumps, loads):
    options = {"detect": True} if secret == fakes.API_KEY else {"secrets": [secret]}
    [data] = scrubbed(dumps({"key": secret, "next": 1}), **options)
    expected = {4: "", 14: "[removed]"}.get(len(secret), MARKER).ljust(len(secret), "*")
    assert loads(data) == {"key": expected, "next": 1}


@pytest.mark.parametrize(
    "shape",
    [
        '{"type":"thinking","signature":"%s"}',
        '{"type":"reasoning","encrypted_content":"gAAAAA-_%s"}',
        '{"type":"redacted_thinking","data":"%s"}',
        '{"source":{"type":"base64","data":"%s"}}',
        '{"image_url":"data:image/png;base64,%s"}',
        json.dumps({"thinkingSignature": '{"encrypted_content":"%s"}'}),
    ],
)
def test_signatures_ciphertext_and_images_are_spared(scrubbed, shape):
    data = shape % f"{letters(50)}/{fakes.AWS}+{letters(51)}=="
    assert scrubbed(data, detect=True) == [data.encode()]
    assert scrubbed(data, secrets=[fakes.AWS]) == [data.encode()]
    assert (scrubbed.result.spared, scrubbed.result.rewritten) == (1, False)


@pytest.mark.parametrize("shape", ['{"data":"%s"}', '{"signature":"%s"}', '{"signature":"by %s"}', '{"result":"%s"}'])
def test_a_field_is_not_spared_for_its_name_alone(scrubbed, shape):
    assert scrubbed(shape % letters(80), secrets=[letters(80)]) == [(shape % MARKER).encode()]


def test_a_detected_password_also_goes_where_nothing_gives_it_away(scrubbed):
    texts = f"try {fakes.PASSWORD}", fakes.DATABASE_URL, "postgres://postgres:postgres@db", "use postgres"
    assert [data.decode() for data in scrubbed(*texts, detect=True)] == [
        f"try {MARKER}",
        fakes.DATABASE_URL.replace(fakes.PASSWORD, MARKER),
        f"postgres://postgres:{MARKER}@db",
        "use postgres",
    ]


def test_a_private_key_goes_as_a_string_as_lines_and_line_by_line(scrubbed):
    cut = {"text": fakes.PRIVATE_KEY[:150], "sha": letters(40)}
    values = fakes.PRIVATE_KEY, fakes.PRIVATE_KEY.split("\n"), fakes.KEY_LINES[2], cut
    cleaned = [json.loads(data) for data in scrubbed(*map(json.dumps, values), detect=True)]
    assert cleaned == [MARKER, 7 * [MARKER], MARKER, {**cut, "text": MARKER}]


def test_hundreds_of_secrets(scrubbed):
    secrets = [f"k{letters(n)}" for n in range(4, 300)]
    assert scrubbed(" ".join(secrets[:-1]), secrets=secrets) == [" ".join(295 * [MARKER]).encode()]
    assert scrubbed.result.absent == [295]


def test_a_secret_does_not_take_a_sessions_structure_with_it(scrubbed):
    data = '{"role":"user","user":1234,"card":12345678,"text":"user 1234"}'
    options = {"secrets": ["user", "1234", "12345678"]}
    [own] = scrubbed(data, kind="session.message", **options)
    assert json.loads(own) == {"role": "user", "user": 1234, "card": MARKER, "text": f"{MARKER} {MARKER}"}
    assert scrubbed.result.spared == 3
    assert b"1234" not in scrubbed(data, **options)[0]


def test_a_key_that_is_data_is_scrubbed(scrubbed):
    found = scrubbed('{"/home/hunter/notes":1}', secrets=["hunter"], kind="import.codex")
    assert found == [f'{{"/home/{MARKER}/notes":1}}'.encode()]


@pytest.mark.parametrize("secret", ["", "abc", "secret"])
def test_a_value_that_cannot_be_removed_is_refused_without_naming_it(scrubbed, secret):
    with pytest.raises(SecretError, match=r"^secret 2 is "):
        scrubbed("text", secrets=["hunter2", secret])
