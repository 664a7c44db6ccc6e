"""Reading, writing, recovering and verifying tapes."""

from tapehead.engine.create import building
from tapehead.engine.disk import StrPath
from tapehead.engine.labels import is_url, open_source
from tapehead.engine.options import DURABILITIES, checked
from tapehead.engine.paths import OnError, files_under, find_tapes, replacing
from tapehead.engine.reader import Columns, OnDamage
from tapehead.engine.salvage import LOST_KIND
from tapehead.engine.selection import Kinds, Time, select
from tapehead.engine.touched import stamp_of
from tapehead.engine.voids import REPAIR_KIND

__all__ = [
    "DURABILITIES",
    "LOST_KIND",
    "REPAIR_KIND",
    "Columns",
    "Kinds",
    "OnDamage",
    "OnError",
    "StrPath",
    "Time",
    "building",
    "checked",
    "files_under",
    "find_tapes",
    "is_url",
    "open_source",
    "replacing",
    "select",
    "stamp_of",
]
