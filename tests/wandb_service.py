"""A stand-in for the W&B service on loopback, with as much of its protocol as the real client needs."""

import gzip
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import wandb

ENTITY = "team"
API_KEY = "0" * 40


@dataclass
class Run:
    name: str
    project: str = "fairexp"
    fields: dict = field(default_factory=dict)
    state: str = "running"
    history: list = field(default_factory=list)
    summary: str = "{}"

    def node(self):
        return {
            "id": self.name,
            "name": self.name,
            "displayName": self.fields.get("displayName"),
            "group": self.fields.get("groupName"),
            "config": self.fields.get("config", "{}"),
            "state": self.state,
            "summaryMetrics": self.summary,
            "historyLineCount": len(self.history),
            "historyTail": json.dumps([json.dumps(row) for row in self.history[-1:]]),
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
            "wandbConfig": '{"t": {}}',
            "tags": [],
            "project": {"id": "1", "name": self.project, "entity": {"id": "1", "name": ENTITY}},
        }


class Service(ThreadingHTTPServer):
    """It keeps what it is sent. Like the real one, it may give fewer runs to a page than were asked for."""

    page_size = 3

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.files, self.views, self.requests = {}, {}, [], []
        self.artifacts_committed = 0
        self.refuses = False
        Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()

    def graphql(self, query, variables):
        operation = re.search(r"(?:query|mutation)\s+(\w+)", query)[1]
        answer = getattr(self, f"on_{operation}", None)
        return answer(variables) if answer else {}

    def on_Viewer(self, _):
        return {"viewer": {"id": "1", "entity": ENTITY, "username": "someone", "teams": {"edges": []}}}

    def on_GetDefaultEntity(self, _):
        return {"viewer": {"id": "1", "entity": ENTITY}}

    def on_ServerFeaturesQuery(self, _):
        return {"serverInfo": {"features": []}}

    def on_RunResumeStatus(self, variables):
        run = self.runs.get(variables["name"])
        return {"model": {"id": "1", "name": variables["project"], "bucket": run and run.node()}}

    def on_UpsertBucket(self, variables):
        name = variables.get("name") or variables["id"]
        run = self.runs.setdefault(name, Run(name, variables.get("project")))
        run.fields |= {key: value for key, value in variables.items() if value is not None}
        return {"upsertBucket": {"bucket": run.node(), "inserted": True}}

    def on_CreateRunFiles(self, variables):
        files = [
            {"name": name, "uploadUrl": f"{self.url}/upload/{variables['run']}/{name}"}
            for name in variables["files"]
        ]
        return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}

    def on_ArtifactType(self, _):
        return {"project": {"artifact": None}}

    def on_CreateArtifact(self, variables):
        artifact = {"id": variables["input"]["artifactCollectionName"], "state": "PENDING"}
        return {"createArtifact": {"artifact": artifact | {"artifactSequence": {"latestArtifact": None}}}}

    def on_CreateArtifactManifest(self, _):
        file = {"id": "1", "uploadUrl": f"{self.url}/upload/manifest", "uploadHeaders": []}
        return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": file}}}

    def on_CreateArtifactFiles(self, variables):
        files = [
            {"uploadUrl": f"{self.url}/upload/{each['artifactID']}/{each['name']}", "artifact": {"id": "1"}}
            for each in variables["input"]["artifactFiles"]
        ]
        return {"createArtifactFiles": {"files": {"edges": [{"node": file} for file in files]}}}

    def on_CommitArtifact(self, _):
        self.artifacts_committed += 1
        return {"commitArtifact": {"artifact": {"id": "1", "digest": ""}}}

    def on_Runs(self, variables):
        runs = [run for run in self.runs.values() if run.project == variables["project"]]
        if not runs:
            return {"project": None}
        first = int(variables.get("cursor") or 0)
        last = min(first + min(variables["perPage"], self.page_size), len(runs))
        edges = [{"node": runs[each].node(), "cursor": str(each + 1)} for each in range(first, last)]
        page = {"edges": edges, "pageInfo": {"endCursor": str(last), "hasNextPage": last < len(runs)}}
        return {"project": {"runCount": len(runs), "readOnly": False, "runs": page}}

    def on_UpsertView2(self, variables):
        self.views.append(variables)
        return {"upsertView": {"view": {"id": "1", "name": variables["name"]}, "inserted": True}}

    def stream(self, name, message):
        run = self.runs[name]
        files = message.get("files") or {}
        if history := files.get("wandb-history.jsonl"):
            run.history += map(json.loads, history["content"])
        if summary := files.get("wandb-summary.json"):
            run.summary = summary["content"][-1]
        if message.get("complete"):
            run.state = "failed" if message.get("exitcode") else "finished"


@contextmanager
def serving(monkeypatch):
    """The client reads its settings once, so it is started afresh on the way in and on the way out."""
    wandb.teardown()
    with Service() as service:
        monkeypatch.setenv("WANDB_BASE_URL", service.url)
        monkeypatch.setenv("WANDB_API_KEY", API_KEY)
        try:
            yield service
        finally:
            wandb.teardown()
            service.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self._body())
        if self.server.refuses:
            self._answer({"errors": [{"message": "not allowed"}]}, 403)
        elif self.path == "/graphql":
            self._answer({"data": self.server.graphql(message["query"], message.get("variables") or {})})
        else:
            self.server.stream(self.path.split("/")[-2], message)
            self._answer({"exitcode": None, "limits": {}})

    def do_PUT(self):
        self.server.files[self.path.removeprefix("/upload/")] = self._body()
        self._answer({})

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.requests.append(body)
        return body

    def _answer(self, content, status=200):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
