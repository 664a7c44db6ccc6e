import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

EVENTS = ["PreCompact", "SessionEnd", "SessionStart", "Stop", "UserPromptSubmit"]
THEIRS = {
    "model": "größer",
    "hooks": {
        "Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "notify && tapehead hook"}]}],
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "safe?"}]}],
    },
    "permissions": {"allow": ["Bash(ls)"], "limit": 10**30},
}


@pytest.fixture
def settings():
    os.mkdir(".claude")
    return Path(".claude/settings.json")


@pytest.mark.parametrize(
    ("indent", "end", "encoding"), [(2, "\n", "utf-8"), ("\t", "\r\n", "utf-8-sig")], ids=["plain", "windows"]
)
def test_install_twice_and_uninstall_gives_the_same_bytes(cli, settings, indent, end, encoding):
    before = (json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n").replace("\n", end).encode(encoding)
    settings.write_bytes(before)
    settings.chmod(0o664)
    assert cli("hook", "install", "claude-code").status == 0
    after = json.loads(settings.read_bytes())
    assert sorted(after["hooks"]) == sorted([*EVENTS, "PreToolUse"]) and len(after["hooks"]["Stop"]) == 2
    installed = settings.stat()
    assert cli("hook", "install", "claude-code", "--json").objects[0]["changed"] is False
    assert (settings.stat().st_ino, settings.stat().st_mode & 0o777) == (installed.st_ino, 0o664)
    assert cli("hook", "uninstall", "claude-code").status == 0
    assert (settings.read_bytes(), os.listdir(".claude")) == (before, ["settings.json"])


@pytest.mark.parametrize(
    "data",
    [
        b'{"a": 1,}',
        b"// note\n{}",
        b"[]",
        b'{"hooks": []}',
        b'{"hooks": {"Stop": {}}}',
        b'{"a":1,"a":2}',
        b'{"a":1e999}',
        b"\xff",
    ],
)
@pytest.mark.parametrize("action", ["install", "uninstall"])
def test_a_file_that_cannot_be_parsed_is_refused(cli, settings, data, action):
    settings.write_bytes(data)
    done = cli("hook", action, "claude-code")
    assert (done.status, "settings.json: cannot be parsed" in done.err, settings.read_bytes()) == (1, True, data)


def test_the_installed_command_works_from_a_bare_shell(cli, memory, settings):
    memory.remember("Use Redis", kind="decision")
    cli("hook", "install", "claude-code")
    command = json.loads(settings.read_text())["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    event, environment = b'{"hook_event_name": "SessionStart"}', os.environ | {"PATH": "/nowhere"}
    assert b"Use Redis" in subprocess.run(command, shell=True, input=event, env=environment, capture_output=True).stdout


def test_a_moved_installation_is_replaced_through_a_link(cli, settings):
    ours = {"type": "command", "command": "/gone/bin/tapehead hook", "timeout": 9}
    Path("dotfile").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [ours]}]}}))
    settings.symlink_to("../dotfile")
    cli("hook", "install", "claude-code")
    ((hook,),) = (group["hooks"] for group in json.loads(Path("dotfile").read_text())["hooks"]["Stop"])
    assert (settings.is_symlink(), hook["timeout"], "gone" in hook["command"]) == (True, 9, False)


def test_where_it_goes(cli, tmp_path, monkeypatch):
    def path(*args):
        found = Path(cli("hook", "install", *args, "--json").objects[0]["path"])
        assert sorted(json.loads(found.read_text())["hooks"]) == EVENTS
        return found.relative_to(tmp_path).as_posix()

    assert [path("claude-code"), path("codex")] == ["home/.claude/settings.json", "home/.codex/hooks.json"]
    assert path("claude-code", "--project") == "work/.claude/settings.json"
    os.mkdir(".git"), os.mkdir("deep"), os.chdir("deep")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    assert [path("codex"), path("codex", "--user")] == ["work/.codex/hooks.json", "moved/hooks.json"]


def test_bad_usage_and_nothing_to_uninstall(cli, tmp_path):
    assert [cli("hook", *args).status for args in (["install"], ["install", "vim"], ["uninstall", "codex"])] == [
        2,
        2,
        0,
    ]
    assert not (tmp_path / "home").exists()


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("harness", ["claude-code", "codex"])
def test_what_is_allowed_is_printed_and_taken_back(cli, harness):
    pytest.importorskip("mcp")
    os.mkdir(".git"), os.mkdir(".codex")
    Path(".codex/config.toml").write_bytes(b'# mine\r\nmodel = "m"\r\n\r\n[mcp_servers.other]\r\ncommand = "x"\r\n')
    Path(".mcp.json").write_text('{\n  "mcpServers": {\n    "other": {}\n  }\n}\n')
    before = files()
    shown = cli("hook", "install", harness).out
    assert "allowed the commands tapehead remember, recall, handover" in shown and "registered the MCP server" in shown
    if harness == "codex":
        servers = tomllib.loads(Path(".codex/config.toml").read_text())["mcp_servers"]
    else:
        servers = json.loads(Path(".mcp.json").read_text())["mcpServers"]
        assert "Bash(tapehead remember:*)" in Path(".claude/settings.local.json").read_text()
    assert (list(servers), servers["tapehead"]["args"][-1]) == (["other", "tapehead"], "mcp")
    assert cli("hook", "install", harness, "--json").objects[0]["changed"] is False

    cli("hook", "install", harness, "--keep-only")
    added = b"".join(data for name, data in files().items() if before.get(name) != data)
    assert b"hook --keep-only" in added and b"remember" not in added and b"mcp" not in added
    cli("hook", "uninstall", harness)
    assert {name: data for name, data in files().items() if data != b"{}\n"} == before


OUR_TABLE = '[mcp_servers.tapehead]\ncommand = "/moved/tapehead"\n'


@pytest.mark.parametrize("action", ["install", "uninstall"])
@pytest.mark.parametrize(
    "rest",
    [
        "# it starts slowly\nenabled = false\n",
        "\nenabled = false\n",
        '  [mcp_servers.last]\n  command = "y"\n',
        '\n  [mcp_servers.tapehead.env]\n  A = "b"\n',
    ],
)
def test_a_table_that_the_user_has_edited_goes_whole_and_alone(cli, action, rest):
    os.mkdir(".codex")
    config = Path(".codex/config.toml")
    config.write_text(f'[mcp_servers.other]\ncommand = "x"\n\n{OUR_TABLE}{rest}\n# mine\n[tui]\ntheme = "t"\n')
    before = tomllib.loads(config.read_text())
    assert cli("hook", action, "codex").status == 0
    after = tomllib.loads(config.read_text())
    del before["mcp_servers"]["tapehead"]
    assert after["mcp_servers"].pop("tapehead", {}).get("command") != "/moved/tapehead"
    assert (after, "\n\n# mine\n[tui]" in config.read_text()) == (before, True)


@pytest.mark.parametrize("text", ["mcp_servers = 1\n", f'notes = """\n{OUR_TABLE}[more]\n"""\n'])
def test_a_config_that_cannot_be_edited_safely_is_left_alone(cli, text):
    pytest.importorskip("mcp")
    os.mkdir(".codex")
    Path(".codex/config.toml").write_text(text)
    done = cli("hook", "install", "codex")
    assert (done.status, "config.toml" in done.err, Path(".codex/config.toml").read_text()) == (1, True, text)


def test_nothing_is_written_if_one_of_the_files_cannot_be_parsed(cli, settings):
    Path(".mcp.json").write_text("{")
    done = cli("hook", "install", "claude-code")
    assert (done.status, ".mcp.json: cannot be parsed" in done.err, settings.exists()) == (1, True, False)


def test_without_a_harness_the_choices_are_listed(cli):
    done = cli("hook", "install")
    assert (done.status, done.err.split()[-2:]) == (2, ["claude-code,", "codex"])
