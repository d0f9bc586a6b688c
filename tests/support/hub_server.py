"""A loopback server for the parts of the Hugging Face Hub API that model downloads use."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

MODEL_INFO_PATTERN = re.compile(r"/api/models/(?P<name>[^/]+/[^/]+)(/revision/(?P<revision>\w+))?")
FILE_PATTERN = re.compile(r"/(?P<name>[^/]+/[^/]+)/resolve/(?P<revision>\w+)/(?P<file_name>.+)")


class MockHubServer:
    """Serves the commits passed to `add_commit`, and records each request's path in `requests`.

    A request for a file in `forbidden_files` gets HTTP 403. Connections are not kept alive.
    """

    def __init__(self):
        self.requests = []
        self.forbidden_files = set()
        self._commits = {}
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path = unquote(urlsplit(self.path).path)
                hub.requests.append(path)
                status_code, headers, body = hub._create_response(path)
                self.send_response(status_code)
                for name, value in (headers | {"Content-Length": str(len(body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def add_commit(self, name, commit_hash, files):
        """Publish `files`, {path: text}, as the new head of the main branch of the model `name`."""
        self._commits[name, commit_hash] = self._commits[name, "main"] = commit_hash, files

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _create_response(self, path):
        match = MODEL_INFO_PATTERN.fullmatch(path) or FILE_PATTERN.fullmatch(path)
        commit = match and self._commits.get((match["name"], match["revision"] or "main"))
        if not commit:
            return 404, {}, b""
        commit_hash, files = commit
        if match.re is MODEL_INFO_PATTERN:
            siblings = [{"rfilename": file_name} for file_name in files]
            model_info = {"id": match["name"], "sha": commit_hash, "siblings": siblings}
            return 200, {"Content-Type": "application/json"}, json.dumps(model_info).encode()
        if match["file_name"] in self.forbidden_files:
            return 403, {}, b""
        if match["file_name"] not in files:
            return 404, {}, b""
        body = files[match["file_name"]].encode()
        headers = {"X-Repo-Commit": commit_hash, "ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        return 200, headers, body
