"""The real programs, each with an empty environment, a scratch home and a project folder of its own."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harnesses.model import SUMMARY, Reply

SECONDS_MAX = 120


def wait_for(condition):
    deadline = time.monotonic() + SECONDS_MAX
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Harness:
    """`say` starts a session and then resumes it. Set `session` to None for a new one."""

    name = pattern = ""  # its format, and where its transcripts lie in the home folder

    def __init__(self, folder, model):
        self.model, self.session = model, None
        self.home, self.project, self.store = folder / "home", folder / "my project", folder / "store"
        self.home.mkdir(parents=True)
        subprocess.run(["git", "init", "-q", self.project], check=True)
        programs = Path(os.environ["HARNESSES"], "node_modules", ".bin")
        folders = [programs, Path(shutil.which("node")).parent, Path(sys.executable).parent, "/usr/bin", "/bin"]
        self.env = {"HOME": str(self.home), "PATH": ":".join(map(str, folders)), "TAPEHEAD_HOME": str(self.store)}
        self.configure()

    @contextmanager
    def running(self, *args, stdin=subprocess.DEVNULL, cwd=None):
        """A process, which is killed at the end with all that it has started."""
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(args, cwd=cwd or self.project, env=self.env, text=True, **pipes) as process:
            try:
                yield process
            finally:
                for each in _family(process.pid) if process.poll() is None else ():
                    with suppress(ProcessLookupError):
                        os.kill(each, signal.SIGKILL)

    def run(self, *args, check=True, cwd=None):
        with self.running(*args, cwd=cwd) as process:
            output = process.communicate(timeout=SECONDS_MAX)[0]
        assert not (check and process.returncode), output
        return output

    def tapehead(self, *args):
        return self.run("tapehead", *map(str, args))

    def say(self, prompt, *replies, flags=(), check=True):
        self.model.script += replies
        self.run(*self.turn(prompt, flags), check=check)
        self.note_session()

    def interrupt(self, prompt, how):
        """Send the program a signal while a command of the model's runs."""
        self.model.script.append(self.shell("Running it.", "touch started; sleep 60"))
        with self.running(*self.turn(prompt, ())) as process:
            wait_for((self.project / "started").exists)
            wait_for(lambda: any("sleep 60" in path.read_text() for path in self.transcripts()))
            if how != signal.SIGKILL:
                process.send_signal(how)
                process.communicate(timeout=SECONDS_MAX)
        self.note_session()

    def resume_with(self, command, prompt):
        """Run a command that `restore` printed, but with no terminal."""
        *before, last = command.split(" && ")
        return self.run("sh", "-c", " && ".join([*before, shlex.join(self.headless(shlex.split(last), prompt))]))

    def transcripts(self):
        return sorted(self.home.glob(self.pattern), key=lambda path: path.stat().st_mtime)

    def records(self):
        return [json.loads(line) for line in self.transcript().read_text().splitlines()]

    def transcript(self):
        return [path for path in self.transcripts() if self.session in path.name][-1]

    def note_session(self):
        self.session = self.session or self.transcripts()[-1].stem[-36:]


def _family(pid):
    """A process and all below it. The harnesses start commands in process groups of their own."""
    found = [pid]
    for each in found:
        for task in Path(f"/proc/{each}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, task.read_text().split())
    return found


def send(process, message):
    print(json.dumps(message), file=process.stdin, flush=True)


def receive(process, **wanted):
    """The next line of JSON that has these fields."""
    messages = (json.loads(line) for line in process.stdout if line.startswith("{"))
    return next(message for message in messages if wanted.items() <= message.items())


class ClaudeCode(Harness):
    name, pattern = "claude-code", ".claude/projects/*/*.jsonl"
    FLAGS = ("-p", "--allowedTools=Bash", "--permission-mode", "acceptEdits")

    def configure(self):
        quiet = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"]
        self.env |= dict.fromkeys([*quiet, "DISABLE_ERROR_REPORTING"], "1")
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "dummy"}

    def turn(self, prompt, flags):
        which = ["--resume", self.session] if self.session else ["--session-id", str(uuid.uuid4())]
        return ["claude", *self.FLAGS, *which, *flags, *[prompt] * bool(prompt)]

    def headless(self, words, prompt):
        return [*words, *self.FLAGS, prompt]

    def shell(self, text, *commands):
        return Reply(text, [("Bash", {"command": command}) for command in commands])

    def compact(self):
        self.say("/compact", Reply(f"<summary>{SUMMARY}</summary>"))

    def fork(self, prompt, *replies):
        self.say(prompt, *replies, flags=["--fork-session"])
        self.session = self.transcripts()[-1].stem

    def go_back(self, prompt, *replies):
        """Go on from the first answer."""
        first = next(record for record in self.records() if record["type"] == "assistant")
        self.say(prompt, *replies, flags=["--resume-session-at", first["uuid"]])

    def install_hook(self):
        self.tapehead("hook", "install", self.name)


class Codex(Harness):
    name, pattern = "codex", ".codex/sessions/*/*/*/*.jsonl"

    def configure(self):
        self.env["DUMMY_KEY"] = "dummy"
        self.config = self.home / ".codex" / "config.toml"
        self.config.parent.mkdir()
        self.config.write_text(f"""
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.daemon_auto_start = false
sandbox_workspace_write.exclude_slash_tmp = true
projects."{self.project}".trust_level = "trusted"

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
env_key = "DUMMY_KEY"
wire_api = "responses"
""")

    def turn(self, prompt, flags):
        return ["codex", "exec", *flags, *(["resume", self.session] if self.session else []), prompt]

    def headless(self, words, prompt):
        return [words[0], "exec", *words[1:], prompt]

    def shell(self, text, *commands):
        scripts = [f"text(await tools.exec_command({{cmd: {json.dumps(command)}}}))" for command in commands]
        return Reply(text, [("exec", script) for script in scripts])

    def compact(self):
        self.say("Fill the window.", Reply("It is full.", tokens=90_000))
        self.say("Carry on.", flags=["-c", "model_auto_compact_token_limit=50000"])

    def fork(self, prompt, *replies):
        self.model.script += replies
        self.run("codex", "exec", "fork", self.session, prompt)
        self.session = self.transcripts()[-1].stem[-36:]

    def go_back(self, prompt, *replies):
        """Go on from the first turn."""
        turns = [each["payload"]["turn_id"] for each in self.records() if each["payload"].get("type") == "task_started"]
        with self.server() as ask:
            ask("thread/resume", threadId=self.session)
            ask("thread/revert", threadId=self.session, beforeTurnId=turns[1])
        self.say(prompt, *replies)

    def install_hook(self):
        self.tapehead("hook", "install", self.name)
        with self.server() as ask:
            hooks = [hook for each in ask("hooks/list", cwds=[str(self.project)])["data"] for hook in each["hooks"]]
        trust = [f'[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n' for hook in hooks]
        self.config.write_text(self.config.read_text() + "".join(trust))

    @contextmanager
    def server(self):
        def ask(method, **params):
            send(process, {"id": method, "method": method, "params": params})
            answer = receive(process, id=method)
            assert "result" in answer, answer
            return answer["result"]

        with self.running("codex", "app-server", stdin=subprocess.PIPE) as process:
            ask("initialize", clientInfo={"name": "check", "version": "1"}, capabilities={"experimentalApi": True})
            send(process, {"method": "initialized"})
            yield ask
            process.communicate(timeout=SECONDS_MAX)


class Pi(Harness):
    name, pattern = "pi", ".pi/agent/sessions/*/*.jsonl"
    MODEL = ("--provider", "scripted", "--model", "claude-scripted")

    def configure(self):
        self.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        folder = self.home / ".pi" / "agent"
        folder.mkdir(parents=True)
        provider = {"baseUrl": self.model.url, "api": "anthropic-messages", "apiKey": "dummy"}
        provider["models"] = [{"id": "claude-scripted"}]
        (folder / "models.json").write_text(json.dumps({"providers": {"scripted": provider}}))
        (folder / "settings.json").write_text(json.dumps({"compaction": {"keepRecentTokens": 1}}))

    def turn(self, prompt, flags):
        return ["pi", *self.MODEL, *(["--session", str(self.transcript())] if self.session else []), "-p", prompt]

    def headless(self, words, prompt):
        return [*words, *self.MODEL, "-p", prompt]

    def shell(self, text, *commands):
        return Reply(text, [("bash", {"command": command}) for command in commands])

    def compact(self):
        with self.running(*self.turn("", ())[:-2], "--mode", "rpc", stdin=subprocess.PIPE) as process:
            send(process, {"type": "compact"})
            assert receive(process, type="response", command="compact")["success"]

    def fork(self, prompt, *replies):
        self.model.script += replies
        self.run("pi", *self.MODEL, "--fork", str(self.transcript()), "-p", prompt)
        self.session = self.transcripts()[-1].stem[-36:]

    def go_back(self, prompt, *replies):
        """Go on from the first answer. Without a terminal, only an extension can move in the tree."""
        first = next(record for record in self.records() if record.get("message", {}).get("role") == "assistant")
        handler = "async (id, context) => { await context.navigateTree(id, { summarize: false }) }"
        (extension := self.home / "back.ts").write_text(
            f'export default (pi) => pi.registerCommand("back", {{ handler: {handler} }})'
        )
        self.model.script += replies
        self.run(*self.turn(f"/back {first['id']}", ()), prompt, "-e", str(extension))
