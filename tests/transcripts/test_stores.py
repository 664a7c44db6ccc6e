import gzip
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import tapehead
from tapehead.engine.paths import find_tapes
from tapehead.transcripts import export, export_file, import_all, import_into
from tests.transcripts.samples import jsonl, talk


@pytest.fixture
def store(tmp_path):
    return tapehead.Store(tmp_path / "store")


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def exported(result):
    with tapehead.open(result.tape) as tape:
        return b"".join(export(tape))


def test_files_of_one_name_get_a_tape_each_and_keep_it(tmp_path, store):
    paths = [put(tmp_path / folder / "run.jsonl", jsonl(talk(2, folder))) for folder in "ab"]
    first = [import_into(path, store) for path in paths]
    assert [exported(result) for result in first] == [path.read_bytes() for path in paths]
    assert store.keys()[0] == "run"
    paths[0].unlink()
    again = import_into(paths[1], store)
    assert (again.tape, again.added) == (first[1].tape, 0)


def test_a_file_that_was_compressed_goes_on_with_its_tape(tmp_path, store):
    plain = put(tmp_path / "run.jsonl", jsonl(talk(2)))
    import_into(plain, store)
    plain.unlink()
    assert import_into(put(tmp_path / "run.jsonl.gz", gzip.compress(jsonl(talk(3)))), store).added == 1
    assert store.keys() == ["run"]


def test_another_file_does_not_take_over_the_tape_of_one_that_is_gone(tmp_path, store):
    gone = put(tmp_path / "a" / "run.jsonl", jsonl(talk(3)))
    first = import_into(gone, store)
    gone.unlink()
    second = import_into(put(tmp_path / "b" / "run.jsonl", jsonl(talk(1) + talk(2, "other"))), store)
    assert (exported(first), exported(second)) == (jsonl(talk(3)), jsonl(talk(1) + talk(2, "other")))


def test_imports_at_the_same_time_store_each_line_once(tmp_path, store):
    source = put(tmp_path / "run.jsonl", jsonl(talk(200)))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: import_into(source, store, lock_timeout=30), range(4)))
    assert sorted(result.added for result in results) == [0, 0, 0, 200]


def test_find_tapes_expands_folders_and_patterns(tmp_path):
    names = [str(put(tmp_path / name, b"")) for name in ("a.tape", "deep/b.tape", "notes.txt")]
    assert find_tapes(tmp_path) == names[:2]
    assert find_tapes([names[2], tmp_path / "*.tape", names[0], "missing"]) == [names[2], names[0], "missing"]


def test_find_tapes_expands_urls(tmp_path):
    pytest.importorskip("fsspec")
    names = [f"file://{put(tmp_path / name, b'')}" for name in ("a.tape", "deep/b.tape", "notes.txt")]
    assert find_tapes(f"file://{tmp_path}/") == names[:2]
    assert find_tapes(f"file://{tmp_path}/deep/*.tape") == names[1:2]


@pytest.mark.parametrize("within", ["runs/*.tape", "*/*.tape", "runs", "runs/", ""])
@pytest.mark.parametrize("protocol", ["zip://", "simplecache::zip://"])
def test_a_tape_found_in_a_chained_url_keeps_the_rest_of_the_chain(tmp_path, protocol, within):
    pytest.importorskip("fsspec")
    with tapehead.open(tmp_path / "a.tape", "a") as tape:
        tape.append(b"kept")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(tmp_path / "a.tape", "runs/a.tape")
    [found] = find_tapes(f"{protocol}{within}::file://{tmp_path}/all.zip")
    assert found == f"{protocol}runs/a.tape::file://{tmp_path}/all.zip"
    with tapehead.open(found) as tape:
        assert tape[0].data == b"kept"


def test_one_call_imports_a_folder_and_keeps_a_projects_store_out_of_git(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    (logs / "bad.jsonl").write_bytes(b"%PDF-1.7")
    (logs / "good.jsonl").write_bytes(b'{"a":1}\n')
    (logs / "settings.json").write_bytes(b'{"theme":"dark"}')
    store, failed = tapehead.Store(tmp_path / ".tapehead"), []
    (result,) = import_all([logs], store, on_error=lambda error, path: failed.append(path))
    assert (store.keys(), failed) == (["good"], [str(logs / "bad.jsonl")])
    assert (store.root / ".gitignore").read_text() == "*\n"
    with tapehead.open(result.tape) as tape:
        export_file(tape, tmp_path / "back.jsonl")
    assert (tmp_path / "back.jsonl").read_bytes() == b'{"a":1}\n'
