"""Reading, writing, recovering and verifying tapes. `tapehead` itself offers the names that are public."""

from tapehead.engine.claim import local_name, temporary_beside
from tapehead.engine.columns import Columns, small_columns
from tapehead.engine.copying import frames_for_copy, left_out_of_copy
from tapehead.engine.create import LockedTape, building
from tapehead.engine.disk import OnError, StrPath, files_under
from tapehead.engine.labels import open_source
from tapehead.engine.options import DURABILITIES, WriterOptions, checked
from tapehead.engine.packing import PACK_LEVEL
from tapehead.engine.paths import find_copy, find_tapes, replacing, with_names
from tapehead.engine.project_store import PROJECT_STORE, git_folder, lasting_place, link_store, prepare_store
from tapehead.engine.reader import OnDamage
from tapehead.engine.search_index import INDEX_FOLDER, INDEX_WAIT, clear_index, index_path, purge, remove_index
from tapehead.engine.selection import Kinds, Time, select
from tapehead.engine.store import MEMORIES
from tapehead.engine.urls import is_url

__all__ = [
    "DURABILITIES",
    "INDEX_FOLDER",
    "INDEX_WAIT",
    "MEMORIES",
    "PACK_LEVEL",
    "PROJECT_STORE",
    "Columns",
    "Kinds",
    "LockedTape",
    "OnDamage",
    "OnError",
    "StrPath",
    "Time",
    "WriterOptions",
    "building",
    "checked",
    "clear_index",
    "files_under",
    "find_copy",
    "find_tapes",
    "frames_for_copy",
    "git_folder",
    "index_path",
    "is_url",
    "lasting_place",
    "left_out_of_copy",
    "link_store",
    "local_name",
    "open_source",
    "prepare_store",
    "purge",
    "remove_index",
    "replacing",
    "select",
    "small_columns",
    "temporary_beside",
    "with_names",
]
