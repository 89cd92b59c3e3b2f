"""A stand-in for the Hub on loopback, with the routes and headers that huggingface_hub uses for a dataset repository.

- `/datasets/<repo>/resolve/<revision>/<file>`: HEAD and GET, with X-Repo-Commit, ETag and ranges
- `/api/datasets/<repo>[/revision/<revision>]`, `.../tree/<revision>[/<folder>]` and `.../paths-info/<revision>`
- 404 with X-Error-Code for a missing repository, revision or file
"""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

ROUTE = re.compile(r"(/api)?/datasets/([^/]+/[^/]+)(?:/(resolve|revision|tree|paths-info)/([^/]+)(?:/(.*))?)?")


def sha(data):
    return hashlib.sha1(data).hexdigest()


class Hub:
    def __init__(self):
        self.repositories = {}
        self.url = None

    def push(self, repository, files, branch="main"):
        files = {name: text.encode() for name, text in files.items()}
        commit = sha(repr(files).encode())
        self.repositories.setdefault(repository, {}).update(dict.fromkeys([branch, commit], (commit, files)))
        return commit


def _entries(files):
    folders = {name[: match.start()] for name in files for match in re.finditer("/", name)}
    entries = [{"type": "file", "path": name, "size": len(data), "oid": sha(data)} for name, data in files.items()]
    return entries + [{"type": "directory", "path": name, "size": 0, "oid": sha(b"")} for name in folders]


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
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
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
            return self.reply(206 if wanted else 200, part, X_Repo_Commit=commit, ETag=f'"{sha(data)}"')
        if action == "paths-info":
            return self.reply(200, [entry for entry in _entries(files) if entry["path"] in form["paths"]])
        if action == "tree":
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            below = re.compile(re.escape(path and f"{path}/") + (".+" if deep else "[^/]+"))
            listed = [entry for entry in _entries(files) if below.fullmatch(entry["path"])]
            return self.reply(200, listed) if listed else self.reply(404, X_Error_Code="EntryNotFound")
        return self.reply(200, {"id": repository, "sha": commit, "siblings": [{"rfilename": name} for name in files]})

    do_HEAD = do_POST = do_GET


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.hub = Hub()
        server.hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.hub
        server.shutdown()
