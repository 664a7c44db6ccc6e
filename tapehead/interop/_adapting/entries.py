"""JSON as the frameworks' own stores write it."""

import json

from tapehead.format import jsontext


def dumps(value: object) -> bytes:
    try:
        return jsontext.dumps(value)
    except TypeError:
        # They use json.dumps, which turns numbers among the keys into text.
        return jsontext.dumps(json.loads(json.dumps(value)))
