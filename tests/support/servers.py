"""moto's S3 and a plain web server, on loopback, both behind a layer that logs requests and injects faults."""

import hashlib
import logging
import re
import socket
import threading
from contextlib import contextmanager

import pytest
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

SECRET = "wJalrXUtnFEMI-test-secret"


class Faulty:
    def __init__(self, app):
        self.app, self.requests, self.faults, self.lock = app, [], [], threading.Lock()

    @property
    def options(self):
        """For s3fs. A copy, because datasets writes into the dict that it is given."""
        return dict(self.settings)

    def fail(self, how, method, path, times=1, after=0):
        """`how` is a status, "drop" (the connection, halfway), "short" (an honest reply of half), or a function."""
        self.faults.append({"how": how, "method": method, "path": path, "times": times, "after": after})

    def asked(self, method, path):
        return [each for each in self.requests if each[0] == method and re.search(path, each[1])]

    def _fault(self, method, path):
        with self.lock:
            for fault in self.faults:
                if fault["method"] == method and re.search(fault["path"], path) and fault["times"]:
                    if fault["after"]:
                        fault["after"] -= 1
                        continue
                    fault["times"] -= 1
                    return fault["how"]
        return None

    def __call__(self, environ, start_response):
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self.requests.append((method, path, environ.get("HTTP_RANGE")))
        how = self._fault(method, path)
        if isinstance(how, int):
            Request(environ).get_data()
            return Response(status=how)(environ, start_response)
        if callable(how):
            how()
        if how not in ("drop", "short"):
            return self.app(environ, start_response)
        response = Response.from_app(self.app, environ, buffered=True)
        half = response.get_data()[: len(response.get_data()) // 2]
        if how == "short":
            response.set_data(half)
            return response(environ, start_response)

        def dropped():
            yield half
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)

        start_response(response.status, list(response.headers))
        return dropped()


@contextmanager
def _serving(app):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, faulty := Faulty(app), threaded=True)
    faulty.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield faulty
    finally:
        server.shutdown()


@contextmanager
def s3_server():
    """It has `fs`, a client for the test itself."""
    s3fs = pytest.importorskip("s3fs")  # the oldest stack has none
    from moto.moto_server.werkzeug_app import create_backend_app

    with _serving(create_backend_app("s3")) as server:
        # With the client's own retries off, a fault that passes shows ours at work.
        once = {"retries": {"total_max_attempts": 1}}
        server.settings = {"key": "AKIATESTKEY", "secret": SECRET, "endpoint_url": server.url, "config_kwargs": once}
        server.fs = s3fs.S3FileSystem(**server.options, skip_instance_cache=True, use_listings_cache=False)
        yield server


@contextmanager
def web_server(etags=True, ranges=True, lengths=True):
    """It serves `files`, by path and, where there is one, by the parameter `id`."""

    @Request.application
    def app(request):
        if (data := server.files.get(request.args.get("id") or request.path)) is None:
            return Response(status=404)
        if not lengths:
            return Response(iter([data]))
        response = Response(data)
        if etags:
            response.set_etag(etags if isinstance(etags, str) else hashlib.md5(data).hexdigest())
        return response.make_conditional(request, accept_ranges=ranges, complete_length=len(data) if ranges else None)

    with _serving(app) as server:
        server.files = {}
        yield server
