"""server.py FOLDER TOKEN [PEM]: a web server, git remote and forge on loopback. Prints its port, and ends with its input."""

import base64
import gzip
import io
import json
import os
import ssl
import subprocess
import sys
import threading
import time
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

FOLDER, TOKEN = sys.argv[1:3]
LOGIN = "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
RELEASED = threading.Event()
DATE = "2020-01-01T00:00:00Z"
CHECK = {"__typename": "CheckRun", "name": "build", "status": "COMPLETED", "conclusion": "SUCCESS"}
COMMIT = {"commit": {"statusCheckRollup": {"contexts": {"nodes": [CHECK]}}}}
# By the names of gh's queries.
GRAPHQL = {
    b"PullRequestByNumber": {"repository": {"pullRequest": {"id": "PR_1", "number": 1, "title": "Mend it"}}},
    b"PullRequestStatusChecks": {"node": {"statusCheckRollup": {"nodes": [COMMIT]}}},
    b"RepositoryMetaForDiscussions": {"repository": {"hasDiscussionsEnabled": True}},
    b"UserCurrent": {"viewer": {"login": "me"}},
}


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        body = self.read_body()
        with open(f"{FOLDER}/requests-{self.server.server_port}", "a") as log:
            log.write(f"{self.requestline}\n{self.headers}{body[:200]!r}\n")
        header = self.headers.get("Authorization", "")
        known = header in (f"Bearer {TOKEN}", f"token {TOKEN}", LOGIN) or self.path.endswith(f"key={TOKEN}")
        route = self.path.split("?")[0]
        if ".git/" in route and (known or route.startswith("/public.git/")):
            self.git(body)
        elif ".git/" in route:
            self.answer(b"", 401, {"WWW-Authenticate": 'Basic realm="git"'})
        elif route.startswith(("/api/v3/", "/api/graphql")) and route != "/api/v3/user":
            self.github(route, body)
        elif route.startswith("/api/v4/"):
            self.gitlab(route)
        elif route == "/redirect":
            self.answer(b"", 302, {"Location": self.path.partition("?")[2]})
        elif route == "/logs.zip":
            with zipfile.ZipFile(archive := io.BytesIO(), "w") as logs:
                logs.writestr("0_build.txt", "the log\n")
            self.answer(archive.getvalue())
        elif route.endswith("/advisories/bulk"):
            self.answer_json({})
        elif route.startswith("/files/"):
            super().do_GET()
        elif route == "/echo":
            self.answer(json.dumps([header, self.path, body.decode()]).encode(), 200, {"X-Echo": header})
        elif route == "/compressed":
            self.answer(gzip.compress(header.encode()), 200, {"Content-Encoding": "gzip"})
        elif route == "/drip":
            self.drip(header.encode())
        elif route == "/upgrade":
            self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n")
            self.wfile.write(self.rfile.readline().strip() + b" " + header.encode())
            self.close_connection = True
        elif route == "/release":
            RELEASED.set()
            self.answer(b"")
        else:
            self.answer(b"authorized\n" if known else b"anonymous\n")

    do_POST = do_PUT = do_DELETE = do_GET

    def do_CONNECT(self) -> None:
        """Plays a proxy that wants a login, and then the server behind it."""
        self.answer(b"", 200 if self.headers.get("Proxy-Authorization") == LOGIN else 407)

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += piece
        return body

    def answer(self, body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def answer_json(self, value: object, headers: dict[str, str] | None = None) -> None:
        self.answer(json.dumps(value).encode(), 200, {"Content-Type": "application/json", **(headers or {})})

    def github(self, route: str, body: bytes) -> None:
        """As GitHub does, it keeps logs on another host and links to further pages by the repository's number."""
        api = f"https://{self.headers['Host']}/api/v3"
        done = {"id": 7, "name": "build", "status": "completed", "conclusion": "success", "workflow_id": 1}
        if route == "/api/graphql":
            self.answer_json({"data": next((data for name, data in GRAPHQL.items() if name in body), {})})
        elif route.endswith("/logs"):
            self.answer(b"", 302, {"Location": f"https://other.test:{self.server.server_port}/logs.zip?signed=1"})
        elif route.endswith("/comments") and "page=2" in self.path:
            self.answer_json([{"id": 2}])
        elif route.endswith("/comments"):
            self.answer_json([{"id": 1}], {"Link": f'<{api}/repositories/9/pulls/1/comments?page=2>; rel="next"'})
        else:
            jobs = {"jobs": [done], "jobs_url": f"{api}/repos/me/a/actions/runs/7/jobs"}
            self.answer_json({**done, **jobs, "installed_version": "3.19.0"})

    def gitlab(self, route: str) -> None:
        thing = {"id": 77, "iid": 1, "project_id": 77, "title": "Mend it", "status": "failed", "author": {}}
        thing |= {"created_at": DATE, "references": {}, "path_with_namespace": "me/a"}
        thing["http_url_to_repo"] = f"https://{self.headers['Host']}/me/a.git"
        self.answer_json([] if route.endswith("/discussions") else [thing] if route.endswith("s") else thing)

    def drip(self, text: bytes) -> None:
        """One line; then, only once the client has shown that it got it, the text a byte at a time."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
        for byte in text if RELEASED.wait(60) else b"never released":
            self.wfile.write(b"1\r\n%c\r\n" % byte)
            time.sleep(0.002)
        self.wfile.write(b"0\r\n\r\n")

    def git(self, body: bytes) -> None:
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": FOLDER,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=os.environ | variables, capture_output=True, check=False
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        self.answer(content, 200, dict(line.split(": ", 1) for line in head.decode().splitlines()))

    def log_message(self, format: str, *args: object) -> None:
        pass


os.chdir(FOLDER)
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.handle_error = lambda *_: None
if sys.argv[3:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
