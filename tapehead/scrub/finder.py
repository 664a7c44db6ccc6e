"""Where the secrets lie in a payload, in whatever form."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, unquote_to_bytes

from tapehead.scrub import secrets
from tapehead.scrub.escapes import Layer, layers
from tapehead.scrub.secrets import Found

GIVEN = "given"
SECRET_SIZE_MIN = 4
_SCANS_MAX = 64  # with more values than this, one slow pass picks those worth a fast one

# Signatures and ciphertext, which a provider checks; then images and other files.
_SIGNED = re.compile(rb'(?:ignature|"encrypted_\w{1,16})"\s*+:\s*+"([\w+/-]++=*+)"')
_ENCODED = re.compile(
    rb'"(?:data|base64|b64_json|result)"\s*+:\s*+"([A-Za-z0-9+/]{64,}+=*+)"|;base64,([A-Za-z0-9+/]++=*+)'
)
_LONG_BASE64 = re.compile(rb'"([A-Za-z0-9+/]{1024,}+=*+)"')
_KEY_LINE = re.compile(rb"[A-Za-z0-9+/=]{40,}")


class SecretError(ValueError):
    """A value cannot be searched for. `position` is its place among those given."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(f"secret {position + 1} {reason}")
        self.position, self.reason = position, reason


class Finder:
    def __init__(self, given: Sequence[bytes]) -> None:
        self._rules: dict[bytes, str] = {}
        self._by_gram: defaultdict[int, list[bytes]] = defaultdict(list)
        self._seen: set[bytes] = set()
        self._given = [_forms(value) for value in given]
        for position, value in enumerate(given):
            if len(value) < SECRET_SIZE_MIN:
                raise SecretError(position, f"is shorter than {SECRET_SIZE_MIN} bytes, and would match everywhere")
            if value in secrets.MARKER.encode():
                raise SecretError(position, "is part of the marker that would replace it")
            self._add(self._given[position], GIVEN)

    def absent(self) -> list[int]:
        """The positions of the given secrets that no search has met."""
        return [position for position, forms in enumerate(self._given) if self._seen.isdisjoint(forms)]

    def learn(self, data: bytes) -> bool:
        """Detect, and from now on look for the same values where nothing gives them away. Says if there were any."""
        *_, layer = layers(data)
        found = _detected(layer.text)
        for start, end, rule in found:
            value = layer.text[start:end]
            values = _KEY_LINE.findall(value) if value.startswith(b"-----") else _forms(value)
            self._add(filter(secrets.is_distinctive, values), rule)
        return bool(found)

    def find(self, data: bytes, *, detect: bool) -> tuple[list[Found], int]:
        """The spans to remove, in order, and how many more lie in signatures, ciphertext and images."""
        found: list[Found] = []
        spared: list[Found] = []
        for layer in layers(data):
            if hits := list(self._literals(layer.text)):
                opaque = _Stretches(layer.text, _SIGNED, _ENCODED)
                for hit in hits:
                    (spared if opaque.surround(hit) else found).append(_outermost(layer, hit))
        if detect:
            found += [_outermost(layer, hit) for hit in _detected(layer.text)]
        found = secrets.merge(found)
        # An outer layer's escapes can hide that a stretch is opaque, so a match spared in any is spared.
        kept = {(hit.start, hit.end) for hit in spared}
        return [hit for hit in found if (hit.start, hit.end) not in kept], len(kept)

    def _add(self, values: Iterable[bytes], rule: str) -> None:
        for value in values:
            if value not in self._rules and len(value) >= SECRET_SIZE_MIN:
                self._rules[value] = rule
                middle = (len(value) - 4) * 2 // 3  # keys share their first bytes, and often their last
                self._by_gram[memoryview(value[middle : middle + 4]).cast("I")[0]].append(value)

    def _literals(self, text: bytes) -> Iterator[Found]:
        for value in self._rules if len(self._rules) <= _SCANS_MAX else self._likely(text):
            start = text.find(value)
            while start >= 0:
                self._seen.add(value)
                yield Found(start, start + len(value), self._rules[value])
                start = text.find(value, start + len(value))

    def _likely(self, text: bytes) -> list[bytes]:
        shifts = (memoryview(text)[shift:] for shift in range(4))
        words = (view[: len(view) // 4 * 4].cast("I") for view in shifts)
        grams = {gram for view in words for gram in filter(self._by_gram.__contains__, view)}
        return [value for gram in grams for value in self._by_gram[gram]]


class _Stretches:
    def __init__(self, text: bytes, *patterns: re.Pattern[bytes]) -> None:
        matches = (match for pattern in patterns for match in pattern.finditer(text))
        self._spans = sorted(match.span(match.lastindex or 0) for match in matches)

    def hold(self, hit: Found) -> bool:
        return self._around(hit) is not None

    def surround(self, hit: Found) -> bool:
        """Whether a stretch holds the hit and more. One that is only the secret is no image."""
        return self._around(hit) not in (None, (hit.start, hit.end))

    def _around(self, hit: Found) -> tuple[int, int] | None:
        place = bisect_right(self._spans, hit.start, key=lambda span: span[0]) - 1
        return self._spans[place] if place >= 0 and hit.end <= self._spans[place][1] else None


def _detected(text: bytes) -> list[Found]:
    if not (hits := list(secrets.find_secrets(text))):
        return []
    signed, encoded = _Stretches(text, _SIGNED), _Stretches(text, _ENCODED, _LONG_BASE64)
    return [hit for hit in hits if not signed.hold(hit) and not encoded.surround(hit)]


def _outermost(layer: Layer, hit: Found) -> Found:
    return Found(*layer.outermost(hit.start, hit.end), hit.rule)


def _forms(value: bytes) -> set[bytes]:
    """The value may have been copied out of JSON or a URL, and may stand in one."""
    plain = {unquote_to_bytes(value), *(layer.text for layer in layers(value))}
    return {*plain, *(quote(form, safe=safe).encode() for form in plain for safe in ("", "/"))}
