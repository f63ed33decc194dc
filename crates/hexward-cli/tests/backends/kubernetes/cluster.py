"""cluster.py AGENT FOLDER: stands in for a cluster of one node, where a pod starts in a moment.

It prints its port, and ends with its standard input. bwrap makes each container from the pod's manifest, with this
machine's /usr as the image. As under the default seccomp profile, a container can make no namespace. Runtime classes:

    open      it can
    closed    it cannot install a seccomp filter either
    meshed    something listens in the pod's network
    injected  admission adds a sidecar
"""

import base64
import contextlib
import ctypes
import hashlib
import json
import os
import platform
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

AGENT, FOLDER = sys.argv[1], Path(sys.argv[2])
CLONE_NEWNET = 0x4000_0000
UNSHARE, SECCOMP = {"x86_64": (272, 317), "aarch64": (97, 277)}[platform.machine()]
REFUSED_CALLS = {"open": [], "closed": [UNSHARE, SECCOMP]}
pods, lock = {}, threading.Lock()


class Pod(threading.Thread):
    def __init__(self, manifest):
        super().__init__()
        self.manifest, self.spec, self.processes, self.is_deleted = manifest, manifest["spec"], {}, False
        self.folder = FOLDER / manifest["metadata"]["uid"]
        self.user = [str(self.spec["securityContext"][key]) for key in ("runAsUser", "runAsGroup")]
        self.states = {}

    def shown(self):
        states = dict(self.states)
        statuses = [
            {"name": name, "state": state, "image": "", "imageID": "", "ready": False, "restartCount": 0}
            for name, state in states.items()
        ]
        is_running = any("running" in state for state in states.values())
        phase = "Running" if is_running else "Pending" if self.is_alive() else "Succeeded"
        return {**self.manifest, "status": {"phase": phase, "containerStatuses": statuses}}

    def run(self):
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for sysctl in self.spec["securityContext"]["sysctls"]:
            assert sysctl["name"].startswith("net."), "only these are the namespace's own"
            Path("/proc/sys", sysctl["name"].replace(".", "/")).write_text(sysctl["value"])
        for volume in self.spec["volumes"]:
            (self.folder / volume["name"]).mkdir(parents=True)
            (self.folder / volume["name"]).chmod(0o777)
        resolver = self.spec["dnsConfig"]
        options = " ".join(option["name"] for option in resolver["options"])
        (self.folder / "resolv.conf").write_text(f"nameserver {resolver['nameservers'][0]}\noptions {options}\n")
        (self.folder / "hosts").write_text("127.0.0.1 localhost\n")
        with socket.socket() as mesh:
            if self.spec.get("runtimeClassName") == "meshed":
                mesh.listen()
            for container in self.spec["initContainers"]:
                assert self.launch(container).wait() == 0 or self.is_deleted
            started = {container["name"]: self.launch(container) for container in self.spec["containers"]}
            self.states = {name: {"running": {}} for name in started}
            for name, process in started.items():
                self.states[name] = {"terminated": {"exitCode": process.wait()}}
        shutil.rmtree(self.folder)

    def launch(self, container):
        words = ["bwrap", "--unshare-pid", "--unshare-ipc", "--as-pid-1", "--cap-add", "ALL", "--chdir", "/"]
        words += ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"]
        mounts = [("--ro-bind-try", path, path) for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")]
        mounts += [("--ro-bind", self.folder / name, f"/etc/{name}") for name in ("resolv.conf", "hosts")]
        mounts.append(("--ro-bind", AGENT, "/image/hexward-guest"))
        for mount in container["volumeMounts"]:
            part = self.folder / mount["name"] / mount.get("subPath", "")
            mounts.append(("--ro-bind" if mount.get("readOnly") else "--bind", part, mount["mountPath"]))
        for how, source, path in mounts:
            words += ["--perms", "755", "--dir", str(Path(path).parent), how, str(source), path]
        memory = int(container["resources"]["limits"]["memory"].removesuffix("Mi")) << 20
        with seccomp_filter(REFUSED_CALLS.get(self.spec.get("runtimeClassName"), [UNSHARE])) as rules:
            told, tell = os.pipe()
            words += ["--remount-ro", "/", "--seccomp", str(rules.fileno()), "--info-fd", str(tell)]
            words += ["prlimit", f"--data={memory}", "setpriv", "--clear-groups", "--inh-caps=-all"]
            words += [f"--reuid={self.user[0]}", f"--regid={self.user[1]}"]
            words += [word.replace("$$", "$") for word in container["command"]]
            variables = {"PATH": "/image:/usr/bin:/bin", "KUBERNETES_SERVICE_HOST": "192.0.2.1"}
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, env=variables, pass_fds=(rules.fileno(), tell))
        os.close(tell)
        with open(told) as answer:
            first = json.load(answer)["child-pid"]
        self.processes[container["name"]] = (process, first)
        with contextlib.suppress(OSError):
            while Path(f"/proc/{first}/comm").read_text() != "hexward-guest\n" and process.poll() is None:
                time.sleep(0.01)
        if self.is_deleted:
            self.delete()
        return process

    def execute(self, container, command):
        enter = ["nsenter", f"--target={self.processes[container][1]}", "--mount", "--pid", "--net", "--root", "--wd"]
        enter += [f"--setuid={self.user[0]}", f"--setgid={self.user[1]}"]
        return subprocess.Popen(enter + command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def delete(self):
        self.is_deleted = True
        for process, first in list(self.processes.values()):
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(first, signal.SIGKILL)


@contextlib.contextmanager
def seccomp_filter(refused):
    load, jump_if_equal, finish, allow, not_permitted = 0x20, 0x15, 0x06, 0x7FFF_0000, 0x5_0001
    program = [(load, 0, 0, 0)]
    for call in refused:
        program += [(jump_if_equal, 0, 1, call), (finish, 0, 0, not_permitted)]
    with open(os.memfd_create("filter"), "w+b") as rules:
        rules.write(b"".join(struct.pack("HBBI", *step) for step in [*program, (finish, 0, 0, allow)]))
        rules.seek(0)
        yield rules


def is_selected(pod, query):
    labels = pod["metadata"]["labels"]
    terms = [term.partition("=") for term in query.get("labelSelector", [""])[0].split(",") if term]
    is_excluded = query.get("fieldSelector") == [f"status.phase!={pod['status']['phase']}"]
    return not is_excluded and all(name in labels and value in ("", labels[name]) for name, _, value in terms)


class Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_request(self):
        url = urlsplit(self.path)
        query, (name, _, rest) = parse_qs(url.query), url.path.partition("/pods/")[2].partition("/")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if rest == "exec" and (pod := pods.get(name)):
            return self.stream(pod.execute(query["container"][0], query["command"]))
        with lock:
            code, answer = self.answer(name, query, body)
        if code >= 400:
            answer = {"kind": "Status", "status": "Failure", "code": code, "reason": answer, "message": answer}
        text = json.dumps(answer).encode()
        self.wfile.write(f"HTTP/1.1 {code} -\r\nContent-Length: {len(text)}\r\n\r\n".encode() + text)

    do_GET = do_POST = do_DELETE = handle_request

    def answer(self, name, query, body):
        if body.get("kind") == "SelfSubjectAccessReview":
            return 201, {**body, "status": {"allowed": True}}
        if self.command == "POST":
            if body["metadata"]["name"] in pods:
                return 409, "AlreadyExists"
            body["metadata"]["uid"] = str(uuid.uuid4())
            if body["spec"].get("runtimeClassName") == "injected":
                body["spec"]["containers"].append({**body["spec"]["containers"][0], "name": "sidecar"})
            if "dryRun" not in query:
                pods[body["metadata"]["name"]] = pod = Pod(body)
                pod.start()
            return 201, body
        if not name:
            shown = [pod.shown() for pod in pods.values()]
            return 200, {"metadata": {}, "items": [pod for pod in shown if is_selected(pod, query)]}
        if name not in pods:
            return 404, "NotFound"
        shown = pods[name].shown()
        if self.command == "DELETE":
            if body["preconditions"]["uid"] != shown["metadata"]["uid"]:
                return 409, "Conflict"
            pods.pop(name).delete()
        return 200, shown

    def stream(self, process):
        """Kubernetes' exec: a WebSocket, each of whose messages begins with its stream's number."""
        key = (self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key).digest()).decode())
        self.send_header("Sec-WebSocket-Protocol", "v5.channel.k8s.io")
        self.end_headers()
        self.close_connection = True
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self.feed, args=(process.stdin,), daemon=True).start()
        with contextlib.suppress(OSError):
            while piece := process.stdout.read1(60_000):
                self.wfile.write(struct.pack("!BBHB", 0x82, 126, len(piece) + 1, 1) + piece)
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        process.stdout.close()
        process.wait()

    def feed(self, stdin):
        with contextlib.suppress(OSError, ValueError), stdin:
            while True:
                kind, length = self.rfile.read(2)
                length = int.from_bytes(self.rfile.read({0xFE: 2, 0xFF: 8}.get(length, 0)), "big") or length & 0x7F
                mask = (self.rfile.read(4) * (length // 4 + 1))[:length]
                masked = int.from_bytes(self.rfile.read(length), "big")
                message = (masked ^ int.from_bytes(mask, "big")).to_bytes(length, "big")
                if kind == 0x82 and message[0] == 0:
                    stdin.write(message[1:])
                    stdin.flush()

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Api)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
with lock:
    for left in pods.values():
        left.delete()
        left.join()
