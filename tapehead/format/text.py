"""Text at the boundary: byte order marks, lone surrogates, and what scrubbing leaves."""

import codecs

SCRUB_MARKER = "[secret removed by tapehead scrub]"
BOM = codecs.BOM_UTF8


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Text as editors and shells save it: UTF-8, or UTF-16 with a byte order mark. The mark is dropped."""
    return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig", errors)


def encodable(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which UTF-8 cannot carry."""
    try:
        if not text.isascii():
            text.encode("utf-16-le")  # nearly all text passes, and this costs less than replacing
    except UnicodeEncodeError:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text
