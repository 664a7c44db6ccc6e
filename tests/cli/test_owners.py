"""Whose a file is after a command has written it."""

import os
from pathlib import Path

import pytest

from tests.cli.conftest import record

OTHER = (4321, 8765)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def access(path):
    status = os.stat(path)
    return (status.st_uid, status.st_gid), status.st_mode & 0o777


@as_root
@pytest.mark.parametrize(
    "command",
    ["hook install codex --project", "export t.tape -o .codex/hooks.json", "view t.tape -o .codex/hooks.json"],
)
def test_a_replaced_file_keeps_its_owner_and_mode(cli, command):
    record("t.tape")
    os.mkdir(".codex")
    path = Path(".codex/hooks.json")
    path.write_text("{}")
    os.chown(path, *OTHER)
    path.chmod(0o640)
    assert cli(*command.split()).status == 0
    assert (access(path), path.read_text() != "{}") == ((OTHER, 0o640), True)


@as_root
def test_new_settings_and_their_folders_go_to_the_owner_of_the_place(cli, monkeypatch):
    os.mkdir("home")
    os.chown("home", *OTHER)
    monkeypatch.setenv("CODEX_HOME", "home/config/codex")
    assert cli("hook", "install", "codex", "--user").status == 0
    assert Path("home/config/codex/hooks.json").exists()
    assert {access(path)[0] for path in Path("home").rglob("*")} == {OTHER}


def test_a_new_export_is_private_and_an_old_one_keeps_its_mode(cli):
    cli("export", record("t.tape"), "-o", "out")
    assert access("out")[1] == 0o600
    os.chmod("out", 0o644)
    cli("export", "t.tape", "-o", "out")
    assert access("out")[1] == 0o644
