"""Finds credentials in text by their shape: what `scrub --detect` removes, and what memory masks.

Every pattern begins with a literal, and either consumes the run that it scans or stops within a
bound, so the time is linear in the text. `detect-secrets` 1.5 is not used: it misses Anthropic, Google and
fine-grained GitHub keys, matches only the first line of a private key, and depends on `requests`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from tapehead.format import SCRUB_MARKER

MARKER = SCRUB_MARKER


class Found(NamedTuple):
    start: int
    end: int
    rule: str


_WORD = rb"[A-Za-z0-9_-]"
_ALNUM = rb"[A-Za-z0-9]"

# Tokens that announce themselves: the rule, the literal prefix, and what follows it.
_TOKENS = (
    ("api-key", b"sk-", _WORD + rb"{20,}+"),
    ("api-key", b"sk_", rb"(?:(?:live|test)_%s{16,}+|%s{32,}+)" % (_ALNUM, _ALNUM)),
    ("api-key", b"rk_", rb"(?:live|test)_" + _ALNUM + rb"{16,}+"),
    ("api-key", b"whsec_", rb"[A-Za-z0-9+/]{24,}+={0,2}"),
    ("api-key", b"gsk_", _ALNUM + rb"{40,}+"),
    ("api-key", b"xai-", _ALNUM + rb"{40,}+"),
    ("api-key", b"pplx-", _ALNUM + rb"{40,}+"),
    ("api-key", b"r8_", _ALNUM + rb"{35,}+"),
    ("api-key", b"tvly-", _WORD + rb"{30,}+"),
    ("api-key", b"lsv2_", rb"(?:pt|sk)_" + _WORD + rb"{30,}+"),
    ("api-key", b"lin_api_", _ALNUM + rb"{30,}+"),
    ("api-key", b"SG.", _WORD + rb"{20,24}+\." + _WORD + rb"{40,}+"),
    ("aws", b"AKIA", rb"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("aws", b"ASIA", rb"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("google", b"AIza", _WORD + rb"{30,}+"),
    ("google", b"GOCSPX-", _WORD + rb"{24,}+"),
    ("google", b"ya29.", rb"[A-Za-z0-9_.-]{30,}" + _WORD),
    ("github", b"gh", rb"[pousr]_" + _ALNUM + rb"{20,}+"),
    ("github", b"github_pat_", rb"\w{30,}+"),
    ("gitlab", b"glpat-", _WORD + rb"{20,}+"),
    ("slack", b"xox", rb"[abeoprs]-[0-9]" + _WORD + rb"{10,}+"),
    ("slack", b"xapp-", rb"[0-9]" + _WORD + rb"{20,}+"),
    ("slack", b"hooks.slack.com/services/", rb"[A-Za-z0-9/]{30,}+"),
    ("access-token", b"hf_", _ALNUM + rb"{30,}+"),
    ("access-token", b"npm_", _ALNUM + rb"{36,}+"),
    ("access-token", b"pypi-AgE", _WORD + rb"{50,}+"),
    ("access-token", b"dckr_pat_", _WORD + rb"{20,}+"),
    ("access-token", b"dop_v1_", rb"[0-9a-f]{64}"),
    ("access-token", b"shpat_", rb"[0-9a-f]{32}"),
    ("access-token", b"hvs.", _WORD + rb"{24,}+"),
    ("private-key", b"AGE-SECRET-KEY-1", rb"[A-Z0-9]{58}"),
    ("jwt", b"eyJ", _WORD + rb"{8,}+(?:\.eyJ%s++(?:\.%s{16,}+)?)?" % (_WORD, _WORD)),
)
# A token starts a word. No part of a word is an escape, a percent code, a terminal colour,
# or the length that MessagePack and pickle put before a string.
_STARTS_WORD = rb"(?:(?<![A-Za-z0-9]@)|(?<=\\[nrt]@)|(?<=%[0-9A-F]{2}@)|(?<=[\[;0-9][0-9]m@)|(?<=[\x8c\xd9][0-z]@))"

_QUOTE = rb"""(?:\\{0,7}+["'`])"""
_VALUE = rb"""([^\s"'`\\,;&<>(){}\[\]\x00-\x1f\x7f-\xff]++)([(\[]?)"""
_ASSIGNED = _QUOTE + rb"?[ \t]{0,40}+(?::=|=>|[:=]|(?<= )is:? )[ \t]{0,40}+" + _QUOTE + b"?" + _VALUE
# Names that say what their value is, in lower case: the rule, the literal, the rest, the shortest value.
_NAMES = (
    ("password", b"passw", rb"(?:or)?d" + _ASSIGNED, 6),
    ("password", b"passphrase", _ASSIGNED, 6),
    ("password", b"_pass", _ASSIGNED, 6),
    ("named-secret", b"secret", _ASSIGNED, 12),
    ("named-secret", b"key", _ASSIGNED, 16),
    ("named-secret", b"token", _ASSIGNED, 16),
    ("authorization", b"bearer ", _VALUE, 16),
    ("authorization", b"authorization", _QUOTE + rb"?: ?" + _QUOTE + rb"?(?:basic|token) " + _VALUE, 12),
)
_SECRET_KEY = rb"(?:api|access|secret|private|account|auth|signing|encryption|master|license)[ _-]?\Z"
_HARMLESS_TOKEN = (
    rb"(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|resume|delta|start|end|stop"
    rb"|idempotency|client|request|cancel|cancellation|change|lock|[bep]os|pad)[ _-]?\Z"
)
_PLACEHOLDER = (
    rb"(?i)\A(?:[$%*~]|\.{0,2}/[a-z]+/|\w+://)|x{4}|\*{3}|\.{3}|example|your|placeholder|redacted|changeme"
    rb"|\A(?:pass(?:word|wd)?|pwd?|secret)\Z"
)
_CODE = rb"[A-Za-z_]++[0-9]{0,3}+(?:[._:/-]{1,2}+(?:[A-Za-z_]++[0-9]{0,3}+|[0-9]{1,3}+))*+[!?]?"

_URL_PASSWORD = rb"""://[^\s:/?#"'\\<>]{0,128}+:([^\s/"'`\\<>]{1,256})@(?=[A-Za-z0-9\[$])"""
# Line ends may be escaped, and each line may carry a number or a diff's sign. A key may be cut short,
# and then ends before the next field of the JSON that holds it.
_PRIVATE_KEY = (
    rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    rb'(?:(?:(?!-----|":|[A-Za-z0-9+/]{40}).){0,160}+[A-Za-z0-9+/=]{40,}+(?:\\{1,4}+/[A-Za-z0-9+/=]*+)*+)++'
    rb'(?:(?:(?!-----END|":).){0,160}+-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?'
)


def mask(text: str) -> str:
    """`text` with the marker in place of each credential."""
    data = text.encode(errors="surrogatepass")
    parts: list[bytes] = []
    position = 0
    for start, end, _ in merge(find_secrets(data)):
        parts += data[position:start], MARKER.encode()
        position = end
    return b"".join([*parts, data[position:]]).decode(errors="surrogatepass") if parts else text


def find_secrets(data: bytes) -> Iterator[Found]:
    """The credentials in UTF-8 text, in no order. They may overlap."""
    yield from _tokens(data)
    if b"PRIVATE KEY" in data:
        yield from (Found(*match.span(), "private-key") for match in _regex(_PRIVATE_KEY).finditer(data))
    if b"://" in data:
        for match in _regex(_URL_PASSWORD).finditer(data):
            if not _regex(_PLACEHOLDER).search(match[1]) and not match[1].startswith(b"{"):
                yield Found(*match.span(1), "url-password")
    yield from _named(data)


def merge(found: Iterable[Found]) -> list[Found]:
    """In order, with those that overlap made one."""
    merged: list[Found] = []
    for item in sorted(found, key=lambda item: (item.start, -item.end)):
        if not merged or item.start >= merged[-1].end:
            merged.append(item)
        elif item.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=item.end)
    return merged


def is_distinctive(value: bytes) -> bool:
    """Whether a value is unlikely to be a word or a name in code, wherever it stands."""
    return len(value) >= 8 and not value.isdigit() and not _is_code(value)


def _tokens(data: bytes) -> Iterator[Found]:
    for rule, prefix, rest in _TOKENS:
        if prefix not in data:
            continue
        for match in _token_regex(prefix, rest).finditer(data):
            token = match[0]
            if rule == "jwt" and token.count(b".") < 2:
                continue
            if prefix == b"sk-" and _is_slug(token):
                continue
            yield Found(*match.span(), rule)


def _named(data: bytes) -> Iterator[Found]:
    lower = data.lower()
    for rule, name, rest, length_min in _NAMES:
        if name not in lower:
            continue
        for match in _regex(name + rest).finditer(lower):
            start, end = match.span(1)
            value = data[start:end].rstrip(b".:")
            if len(value) < length_min or match[2] or _regex(_PLACEHOLDER).search(value):
                continue
            before = lower[max(0, match.start() - 16) : match.start()]
            if name == b"key" and not _regex(_SECRET_KEY).search(before):
                continue
            if name == b"token" and _regex(_HARMLESS_TOKEN).search(before):
                continue
            if not _is_code(value) or (rule == "password" and _is_literal(data, match.start(), start, value)):
                yield Found(start, start + len(value), rule)


def _is_literal(data: bytes, name: int, start: int, value: bytes) -> bool:
    """Whether a password that could be a name in code is given as a value: NAME=word, or quoted with a digit."""
    if data[start - 1] in b"\"'":
        return bool(_regex(rb"[0-9]").search(value))
    return data[name:start].isupper() and _regex(rb"\w+=").fullmatch(data, name, start) is not None


def _is_slug(token: bytes) -> bool:
    """Whether it reads like sk-learn-model-selection-guide."""
    return token.islower() and not _regex(rb"[0-9]{4}|[a-z0-9]{20}|[0-9][a-z]+[0-9]").search(token)


def _is_code(value: bytes) -> bool:
    """Whether it reads like config.api_key or hashedPassword2, and not like random letters."""
    if not _regex(_CODE).fullmatch(value):
        return False
    return len(value) < 20 or len(_regex(rb"[a-z][A-Z]").findall(value)) * 6 < len(value)


@cache
def _token_regex(prefix: bytes, rest: bytes) -> re.Pattern[bytes]:
    literal = re.escape(prefix)
    return re.compile(literal + _STARTS_WORD.replace(b"@", literal) + rest)


@cache
def _regex(pattern: bytes) -> re.Pattern[bytes]:
    """Compiled at first use, which keeps importing quick."""
    return re.compile(pattern, re.DOTALL)
