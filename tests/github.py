"""Stand-ins for GitHub: a private repository with a comments API, and a runner for action.yml."""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

from skillratchet.base.yaml_text import parse_yaml
from tests.support import CHECKOUT, write

ACTION = parse_yaml((CHECKOUT / "action.yml").read_text(), "action.yml", "usage_error")
REPOSITORY, TOKEN, BOT = "team/skills", "token-of-the-job", "github-actions[bot]"
LOGINS = {f"Bearer {TOKEN}": BOT, "Bearer token-of-an-app": "an-app[bot]"}
GIT_LOGIN = "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
PROGRAM = Path(sys.executable).with_name("optimize-skill")
PYTHON = f"""#!/bin/sh
case "$2" in
  venv) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" && ln -s '{PROGRAM}' "$3/bin" ;;
  pip) printf '%s\\n' "$@" >"$WORLD/pip"; printf '::error::from pip' >&2
    [ ! -e "$WORLD/pip is down" ] ;;
  *) exec '{sys.executable}' "$@" ;;
esac
"""
"""A Python whose environments hold this checkout already, since a real install is slow."""


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.git if path.startswith(f"/{REPOSITORY}/") else self.api
        status, headers, reply = answer(path, query, body)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PATCH = serve

    def git(self, path, query, body):
        if self.headers.get_all("Authorization") != [GIT_LOGIN]:
            return 403, {}, b""
        env = {
            **self.server.env,
            "GIT_PROJECT_ROOT": str(self.server.source),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": path.removeprefix(f"/{REPOSITORY}"),
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        head, _, reply = done.stdout.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), reply

    def api(self, path, query, body):
        github, login = self.server, LOGINS[self.headers["Authorization"]]
        request = f"{self.command} {path.removeprefix(f'/api/repos/{REPOSITORY}')}"
        github.requests.append(request)
        headers = {}
        if request == "POST /graphql":
            reply = {"data": {"viewer": {"login": login}}}
        elif request == "GET /pulls/7":
            reply = {"head": {"sha": github.git("rev-parse", "change")}}
        elif request == "GET /issues/7/comments":
            size, page = (int(parse_qs(query)[key][0]) for key in ("per_page", "page"))
            reply = github.comments[size * (page - 1) : size * page]
            if len(github.comments) > size * page:
                headers["Link"] = f'<{github.url}{path}?page={page + 1}>; rel="next"'
        elif github.is_read_only:
            return 403, {}, b'{"message": "Resource not accessible by integration"}'
        elif request == "POST /issues/7/comments":
            reply = github.add_comment(login, json.loads(body)["body"])
        else:
            reply = github.comments[int(request.removeprefix("PATCH /issues/comments/")) - 1]
            reply.update(json.loads(body))
        return 200, headers, json.dumps(reply).encode()

    def log_message(self, *arguments):
        pass


class GitHub(ThreadingHTTPServer):
    """Pull request 7 asks to merge the branch `change` into `main`."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.source = root, root / "source"
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.requests, self.is_read_only = [], [], False
        self.python = write(root / "bin/quick-python", PYTHON)
        self.python.chmod(0o755)
        write(root / "home/.gitconfig", "[user]\nname = a\nemail = a@example.com\n")
        self.env = {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
            "HOME": str(root / "home"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "WORLD": str(root),
        }
        self.git("init", "-b", "main", self.source, cwd=root)
        self.git("config", "uploadpack.allowAnySHA1InWant", "true")

    def git(self, *words, cwd=None):
        done = subprocess.run(
            ["git", *words], cwd=cwd or self.source, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, branch, files):
        if self.git("branch", "--show-current") != branch:
            self.git("switch", *([] if self.git("branch", "--list", branch) else ["-c"]), branch)
        for name, content in files.items():
            write(self.source / name, content)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", "Edit\n\nparent of nothing")
        return self.git("rev-parse", "HEAD")

    def add_comment(self, login, body):
        self.comments.append({"id": len(self.comments) + 1, "user": {"login": login}, "body": body})
        return self.comments[-1]

    def pull_request(self, source=REPOSITORY, name="pull_request"):
        """The event. Its `base.sha` is as stale as GitHub's can be."""
        self.git("switch", "--detach", "main")
        self.git("merge", "--no-ff", "change", "-m", "Merge")
        self.git("update-ref", "refs/pull/7/merge", "HEAD")
        pull = {
            "number": 7,
            "head": {
                "sha": self.git("rev-parse", "change"),
                "repo": source and {"full_name": source},
            },
            "base": {"ref": "main", "sha": self.git("rev-list", "--max-parents=0", "main")},
        }
        return self.event(name, "refs/pull/7/merge", pull_request=pull)

    def event(self, name, ref, **payload):
        payload["repository"] = {"default_branch": "main"}
        return {"name": name, "ref": ref, "sha": self.git("rev-parse", ref), "payload": payload}

    def job(self, event, checkout=None, persists_credentials=False, depth=("--depth=1",), **env):
        """A job in which actions/checkout has run."""
        temp = Path(tempfile.mkdtemp(prefix="a runner ", dir=self.root))
        folder = temp / "checkout"
        self.git("init", folder, cwd=temp)
        self.git("fetch", *depth, self.source.as_uri(), checkout or event["sha"], cwd=folder)
        self.git("checkout", "FETCH_HEAD", cwd=folder)
        self.git("remote", "add", "origin", f"{self.url}/{REPOSITORY}", cwd=folder)
        if persists_credentials:
            header = f"http.{self.url}/.extraheader", f"AUTHORIZATION: {GIT_LOGIN}"
            self.git("config", *header, cwd=folder)
        given = {
            "GITHUB_ACTION_PATH": CHECKOUT,
            "GITHUB_ACTOR": "a-person",
            "GITHUB_API_URL": f"{self.url}/api",
            "GITHUB_EVENT_NAME": event["name"],
            "GITHUB_EVENT_PATH": write(temp / "event.json", event["payload"]),
            "GITHUB_GRAPHQL_URL": f"{self.url}/graphql",
            "GITHUB_REF": event["ref"],
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": 1,
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_SHA": event["sha"],
            "RUNNER_TEMP": temp,
            **{name: write(temp / name, "") for name in ("GITHUB_ENV", "GITHUB_STEP_SUMMARY")},
        }
        env = {**self.env, **{name: str(value) for name, value in given.items()}, **env}
        return Job(folder, env, {"python": str(self.python), "agent": "agent.json"})


@dataclass
class Job:
    folder: Path
    env: dict
    inputs: dict
    context: dict = field(default_factory=dict)
    failed: list = field(default_factory=list)
    log: str = field(default="", repr=False)
    commands: list = field(default_factory=list)
    """The workflow commands that the runner would obey, as names and messages."""

    def use(self, only=None, **inputs):
        """Runs the action's steps, or `only` those with these ids."""
        inputs = {name.replace("_", "-"): value for name, value in inputs.items()}
        assert set(inputs) <= set(ACTION["inputs"])
        self.context["github.token"] = TOKEN
        for name, about in ACTION["inputs"].items():
            default = self.evaluate(about.get("default", ""))
            self.context[f"inputs.{name}"] = {**self.inputs, **inputs}.get(name, default)
        for step in ACTION["runs"]["steps"]:
            is_due = {None: not self.failed, "always()": True}[step.get("if")]
            if is_due and (not only or step["id"] in only):
                self.run(step)
        return self

    def report_again(self, **inputs):
        """The last step alone, on the same result."""
        again = replace(self, context=dict(self.context), failed=[], commands=[])
        return again.use(only=["report"], **inputs)

    def evaluate(self, text):
        return re.sub(r"\$\{\{ ([\w.-]+) }}", lambda found: self.context.get(found[1], ""), text)

    def run(self, step):
        outputs = write(Path(self.env["RUNNER_TEMP"], "outputs"), "")
        env = {name: self.evaluate(value) for name, value in step["env"].items()}
        done = subprocess.run(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.folder,
            env={**self.env, "GITHUB_OUTPUT": str(outputs), **env},
            capture_output=True,
            text=True,
        )
        self.log += done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        self.failed += [step["id"]] * bool(done.returncode)
        self.commands += [*commands_in(done.stdout), *commands_in(done.stderr)]
        for name, _, value in re.findall(r"(.+)<<(.+)\n((?s:.*?))\n\2\n", outputs.read_text()):
            self.context[f"steps.{step['id']}.outputs.{name}"] = value

    def output(self, name):
        return self.evaluate(ACTION["outputs"][name]["value"])

    @property
    def result(self):
        return json.loads(Path(self.output("json")).read_text())

    @property
    def summary(self):
        return Path(self.env["GITHUB_STEP_SUMMARY"]).read_text()

    @property
    def ending(self):
        """The verdict, whether the job is red, and the kinds of its annotations."""
        return self.output("verdict"), bool(self.failed), [name for name, _ in self.commands]


def commands_in(log):
    """The runner also obeys an older form, `##[name]`, anywhere in a line."""
    resume = None
    for line in log.split("\n"):
        found = re.match(r"\s*::([\w-]+).*?::(.*)", line) or re.search(r"##\[(.+?)](.*)", line)
        if found and resume:
            resume = None if found[1] == resume else resume
        elif found and found[1] == "stop-commands":
            resume = found[2]
        elif found:
            yield found.groups()
    assert resume is None
