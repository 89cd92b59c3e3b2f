"""A stand-in for the Hub on loopback, with the routes and headers that huggingface_hub uses for a dataset repository.

- `/datasets/<repo>/resolve/<revision>/<file>`: HEAD and GET, with X-Repo-Commit, ETag and ranges
- `/api/datasets/<repo>[/revision/<revision>]`, `.../tree/<revision>[/<folder>]` and `.../paths-info/<revision>`
- 404 with X-Error-Code for a missing repository, revision or file
- `.../preupload/<revision>` and `.../commit/<revision>`, for files that are sent inline
- The limits: listings in pages of 1,000, and 429 with RateLimit beyond 500 calls of the API in a window
"""

import base64
import hashlib
import json
import math
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

ROUTE = re.compile(
    r"(/api)?/datasets/([^/]+/[^/]+)(?:/(resolve|revision|tree|paths-info|preupload|commit)/([^/]+)(?:/(.*))?)?"
)


def sha(data):
    return hashlib.sha1(data).hexdigest()


class Hub:
    def __init__(self):
        self.repositories = {}
        self.url = self.token = None
        self.quota, self.window, self.calls = 500, 300, []
        self.refused = self.sent = self.commits = 0

    def wait(self):
        """Counts a call of the API. The seconds until the quota is renewed, if it is used up."""
        now = time.monotonic()
        if self.calls and now >= self.calls[0] + self.window:
            self.calls = []
        self.calls.append(now)
        self.refused += len(self.calls) > self.quota
        return math.ceil(self.calls[0] + self.window - now) if len(self.calls) > self.quota else None

    def push(self, repository, files, branch="main"):
        files = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
        commit = sha(repr({name: sha(data) for name, data in files.items()}).encode())
        self.repositories.setdefault(repository, {}).update(dict.fromkeys([branch, commit], (commit, files)))
        return commit


def _entries(files):
    folders = {name[: match.start()] for name in files for match in re.finditer("/", name)}
    entries = [{"type": "file", "path": name, "size": len(data), "oid": sha(data)} for name, data in files.items()]
    return entries + [{"type": "directory", "path": name, "size": 0, "oid": sha(b"")} for name in sorted(folders)]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        hub, body = self.server.hub, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        form = parse_qs(body)
        if url.path.startswith("/api") and (seconds := hub.wait()):
            return self.reply(429, RateLimit=f'"api";r=0;t={seconds}')
        if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            return self.reply(401, X_Error_Code="RepoNotFound")
        if url.path == "/api/validate-yaml":
            return self.reply(200, {})
        match = ROUTE.fullmatch(url.path)
        _, repository, action, revision, path = match.groups() if match else [None] * 5
        if repository not in self.server.hub.repositories:
            return self.reply(404, X_Error_Code="RepoNotFound")
        if not (found := self.server.hub.repositories[repository].get(unquote(revision or "main"))):
            return self.reply(404, X_Error_Code="RevisionNotFound")
        (commit, files), path = found, unquote(path or "")
        if action == "resolve":
            if path not in files:
                return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
            data, wanted = files[path], re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            part = data[int(wanted[1]) : int(wanted[2] or len(data)) + 1] if wanted else data
            hub.sent += len(part) * (self.command == "GET")
            return self.reply(206 if wanted else 200, part, X_Repo_Commit=commit, ETag=f'"{sha(data)}"')
        if action == "preupload":
            modes = [{**each, "uploadMode": "regular", "shouldIgnore": False} for each in json.loads(body)["files"]]
            return self.reply(200, {"files": modes})
        if action == "commit":
            changes = [(each["key"], each["value"]) for each in map(json.loads, body.splitlines())]
            gone = {each["path"] for key, each in changes if key == "deletedFile"}
            added = {each["path"]: base64.b64decode(each["content"]) for key, each in changes if key == "file"}
            commit = hub.push(repository, {name: files[name] for name in files if name not in gone} | added)
            hub.commits += 1
            return self.reply(
                200, {"commitOid": commit, "commitUrl": f"{hub.url}/datasets/{repository}/commit/{commit}"}
            )
        if action == "paths-info":
            return self.reply(200, [entry for entry in _entries(files) if entry["path"] in form["paths"]])
        if action == "tree":
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            below = re.compile(re.escape(path and f"{path}/") + (".+" if deep else "[^/]+"))
            listed = [entry for entry in _entries(files) if below.fullmatch(entry["path"])]
            start = int(parse_qs(url.query).get("cursor", [0])[0])
            link = f'<{hub.url}{url.path}?recursive={deep}&cursor={start + 1000}>; rel="next"'
            more = {"Link": link} if start + 1000 < len(listed) else {}
            return (
                self.reply(200, listed[start : start + 1000], **more)
                if listed
                else self.reply(404, X_Error_Code="EntryNotFound")
            )
        return self.reply(200, {"id": repository, "sha": commit, "siblings": [{"rfilename": name} for name in files]})

    do_HEAD = do_POST = do_GET


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving():
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.hub = Hub()
        server.hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.hub
        server.shutdown()
