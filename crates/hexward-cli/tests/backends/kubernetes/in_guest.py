"""The back end, the image and the manifests on a real node. Run by scripts/guest/with-guest.py --kubernetes.

$HEXWARD is the program. $IMAGE_ARCHIVE is from scripts/guest/build-image.sh; without it, the node has the image already.
"""

import contextlib
import glob
import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar

HOST, IMAGE, SANDBOXES = "192.168.77.1", "hexward:0.1.0", "hexward-sandboxes"
DEPLOY = Path(__file__).resolve().parents[5] / "deploy/kubernetes"
TIMEOUT_SECONDS = 900


def sh(line, stdin=""):
    done = subprocess.run(["bash", "-euc", line], input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{line}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def wait_until(what, holds):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (found := holds()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}: {sh('kubectl get pods -A')}"
        time.sleep(1)
    return found


def pods(namespace=SANDBOXES, labels="app.kubernetes.io/managed-by=hexward"):
    return json.loads(sh(f"kubectl -n {namespace} get pods -l {labels} -o json"))["items"]


def scratch(case):
    folder = Path(tempfile.mkdtemp(prefix="hw-", dir="/var/tmp"))
    case.addClassCleanup(shutil.rmtree, folder)
    return folder


def setUpModule():
    """Adds two runtimes, each of which changes the default seccomp profile."""
    for name, calls in (("open", '"seccomp","unshare",'), ("closed", "")):
        wrapper = f"""#!/bin/sh
            for word; do
                [ "$last" != --bundle ] || sed -i 's/"seccomp",/{calls}/' "$word/config.json"
                last=$word
            done
            exec runc "$@"
        """
        sh(f"in-guest 'cat >/usr/local/bin/{name}-runc; chmod +x /usr/local/bin/{name}-runc'", wrapper)
        handler = f"""
            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{name}]
            runtime_type = "io.containerd.runc.v2"
            options = {{ SystemdCgroup = true, BinaryName = "/usr/local/bin/{name}-runc" }}
        """
        sh(f"in-guest 'cd /etc/containerd; grep -q {name}-runc config.toml || cat >>config.toml'", handler)
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": name}
        sh("kubectl apply -f -", json.dumps(runtime))
    sh(f"in-guest systemctl restart containerd; kubectl apply -k {DEPLOY}/sandboxes")
    if archive := os.environ.get("IMAGE_ARCHIVE"):
        sh(f"guest-import {archive}")


class Witness(BaseHTTPRequestHandler):
    """Notes who has asked."""

    clients: ClassVar = []

    def do_GET(self):
        self.clients.append(self.client_address[0])
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nreached\n")

    def log_message(self, *_):
        pass


class Commands(unittest.TestCase):
    """hexward runs on the host."""

    @classmethod
    def setUpClass(cls):
        root = scratch(cls)
        cls.home, cls.work = root / "home", root / "project"
        (cls.home / ".config/hexward").mkdir(parents=True)
        sh(f"git init -q {cls.work}; git config -f {cls.home}/.gitconfig user.email t@example.com")
        server = ThreadingHTTPServer((HOST, 0), Witness)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cls.address = f"{HOST}:{server.server_port}"

    def start(self, script, *options, **settings):
        kubernetes = {"image": IMAGE, "namespace": SANDBOXES, "startTimeoutSeconds": TIMEOUT_SECONDS, **settings}
        sandbox = {"backend": "kubernetes", "kubernetes": kubernetes, "network": {"allowedDomains": [self.address]}}
        (self.home / ".config/hexward/settings.json").write_text(json.dumps({"sandbox": sandbox}))
        (self.work / "probe.sh").write_text(script)
        command = [os.environ["HEXWARD"], "run", "--mode", "accept_all", *options, "--", "bash", "probe.sh"]
        variables = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "KUBECONFIG": os.environ["KUBECONFIG"]}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=self.work, env=variables, text=True, **streams)

    def finish(self, hexward, status, output, complaint=""):
        said, errors = hexward.communicate()
        self.assertEqual((hexward.returncode, said), (status, output), errors)
        self.assertIn(complaint, errors)

    def both_ways(self):
        return f"curl -sm5 --noproxy '*' {self.address} || echo cut off; curl -s {self.address}\n"

    def test_a_pod_is_cut_off_where_the_network_policy_is_not_enforced(self):
        listen = "busybox nc -ll -p 8000 -e echo"
        context = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
        context |= {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        command = ["sh", "-c", f"{listen} & wget -O- {self.address}; wait"]
        container = {"name": "plain", "image": "localhost/busybox:test", "command": command, "securityContext": context}
        plain = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"}, "spec": {"containers": [container]}}
        Witness.clients.clear()
        sh(f"kubectl -n {SANDBOXES} create -f -", json.dumps(plain))
        self.addCleanup(sh, f"kubectl -n {SANDBOXES} delete pod plain --force")
        [plain_address] = wait_until("an ordinary pod has got out", lambda: list(Witness.clients))
        socket.create_connection((plain_address, 8000), timeout=60).close()

        server = """perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalPort => 8000, Listen => 9) or die;
            $| = 1; print "listening\\n"; <STDIN>'\n"""
        work = "ls /var/run/secrets; env | grep KUBERNETES; whoami; git add -A && git commit -qm made\n"
        hexward = self.start(server + self.both_ways() + work, "--session", "warm", memoryMB=200)
        self.assertEqual(hexward.stdout.readline(), "listening\n", hexward.poll() and hexward.stderr.read())
        [pod] = pods()
        with self.assertRaises(ConnectionRefusedError):
            socket.create_connection((pod["status"]["podIP"], 8000), timeout=60)
        self.finish(hexward, 0, "cut off\nreached\nsandbox\n")
        self.assertEqual(Witness.clients, [plain_address, HOST])
        self.assertEqual(sh(f"git -C {self.work} log --format=%s"), "made")

        greedy = self.start("""perl -e '$a = "x" x 400e6'; sleep 60""", "--session", "warm", memoryMB=200)
        self.finish(greedy, 137, "", "memory limit")
        self.assertEqual(pods(), [])

    def test_a_runtime_that_permits_it_gives_commands_a_network_of_their_own(self):
        Witness.clients.clear()
        hexward = self.start(self.both_ways() + "grep -c eth0 /proc/net/dev; echo >/dev/udp/127.0.0.1/9", runtimeClass="open")
        self.finish(hexward, 0, "reached\nreached\n0\n")
        self.assertEqual((Witness.clients, pods()), ([HOST, HOST], []))

    def test_no_command_runs_under_a_runtime_that_permits_no_cut_off(self):
        self.finish(self.start("echo ran", runtimeClass="closed"), 125, "", "cannot be cut off from the network")
        self.assertEqual(pods(), [])


class Service(unittest.TestCase):
    """hexward runs in the cluster, from deploy/kubernetes/base."""

    @classmethod
    def setUpClass(cls):
        cls.folder = scratch(cls)
        cls.start_database()
        cls.deploy()

        def ready():
            replicas = pods("hexward", "app.kubernetes.io/name=hexward")
            states = [state for replica in replicas for state in replica["status"].get("containerStatuses", [])]
            return sum(state["ready"] for state in states) == 2 and replicas

        cls.replicas = wait_until("both replicas are ready", ready)

    @classmethod
    def start_database(cls):
        programs, data = max(glob.glob("/usr/lib/postgresql/*/bin")), cls.folder / "database"
        sh(f"chmod 711 {cls.folder}; install -d -o nobody {data}")
        as_nobody = f"cd /; setpriv --reuid nobody --regid nogroup --clear-groups {programs}"
        sh(f"{as_nobody}/initdb -D {data} -U owner -A trust -E UTF8 -N; echo host all all all trust >>{data}/pg_hba.conf")
        sh(f"{as_nobody}/pg_ctl -D {data} -l {data}/log -o '-h {HOST} -k {data}' -w start")
        cls.addClassCleanup(sh, f"{as_nobody}/pg_ctl -D {data} -m immediate stop")
        sh(f"{programs}/psql -h {HOST} -U owner postgres -c 'CREATE ROLE hexward LOGIN'")

    @classmethod
    def deploy(cls):
        """Adds what this cluster lacks: storage, a route to the API server's Service, and speed."""
        api = [{"name": f"KUBERNETES_SERVICE_{name}", "value": value} for name, value in (("HOST", HOST), ("PORT", "6443"))]
        replica, job = "/spec/template/spec/containers/0", "/spec/jobTemplate/spec/template/spec/containers/0"
        changes = {
            "Deployment": [(f"{replica}/env/-", variable) for variable in api]
            + [(f"{replica}/{probe}Probe/timeoutSeconds", 120) for probe in ("liveness", "readiness")]
            + [(f"{replica}/livenessProbe/failureThreshold", 100)],
            "CronJob": [(f"{job}/env", api), ("/spec/suspend", True)],
        }
        patches = [
            {"target": {"kind": kind}, "patch": json.dumps([{"op": "add", "path": at, "value": it} for at, it in added])}
            for kind, added in changes.items()
        ]
        overlay = {"resources": [os.path.relpath(DEPLOY / "base", cls.folder)], "patches": patches}
        (cls.folder / "kustomization.yaml").write_text(json.dumps(overlay))
        for name in ("worktrees", "cache"):
            volume = {"capacity": {"storage": "50Gi"}, "accessModes": ["ReadWriteMany"], "hostPath": {"path": f"/srv/{name}"}}
            volume["claimRef"] = {"namespace": "hexward", "name": f"hexward-{name}"}
            manifest = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume}
            sh(f"kubectl apply -f -; in-guest install -d -o 10001 /srv/{name}", json.dumps(manifest))
        url = f"{HOST}/postgres?sslmode=disable"
        sh(f"""cd {cls.folder}; kubectl apply -f {DEPLOY}/base/namespace.yaml
            openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=hexward -keyout key.pem -out cert.pem
            echo "hexward-audit-secret-1 $(openssl rand -hex 32)" >audit.key
            secret="kubectl -n hexward create secret"
            $secret generic hexward-database-owner --from-literal=url='postgresql://owner@{url}'
            $secret generic hexward --from-literal=database-url='postgresql://hexward@{url}' --from-file=audit-key=audit.key
            $secret tls hexward-tls --cert cert.pem --key key.pem
            kubectl apply -k .""")

    def inside(self, replica, line):
        return sh(f"kubectl -n hexward exec -i {self.replicas[replica]['metadata']['name']} -- sh -e", line)

    def call(self, replica, token, method, path, body=None):
        url = f"https://{self.replicas[replica]['status']['podIP']}:7443/v1/{path}"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
        pinned = ssl.create_default_context(cafile=self.folder / "cert.pem")
        pinned.check_hostname = False
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=pinned))
        return opener.open(request, timeout=TIMEOUT_SECONDS)

    def output(self, replica, token, command):
        with self.call(replica, token, "POST", "run", {"command": command}) as answer:
            ran = json.load(answer)
        self.assertEqual(ran["exit_code"], 0, ran)
        return ran["stdout"]

    def test_any_replica_reaches_any_session_and_its_pod_is_collected(self):
        add = """cd /srv/worktrees; mkdir {0}; echo 'ls /dev/shm; echo "$1" | tee -a /dev/shm/$1 /tmp/all all' >{0}/mark
            hexward tenant add {0} --worktree /srv/worktrees/{0}\n"""
        quotas = "hexward tenant set acme --memory-mb 300 --disk-mb 700 --cpu-percent 150 >&2\n"
        said = self.inside(0, add.format("acme") + add.format("zenith") + quotas + "cd /usr/local/bin; echo *")
        acme, zenith, programs = said.splitlines()
        self.assertEqual(programs, sh("echo hexward hexward-{guest,init,kubernetes,proxy,serve,wasm}"))

        self.assertEqual(self.output(0, acme, "sh mark one"), "one\n")
        self.assertEqual(self.output(1, acme, "sh mark two; cat /tmp/all"), "one\ntwo\none\ntwo\n")
        self.assertEqual(sh("in-guest cat /srv/worktrees/acme/all"), "one\ntwo")
        [pod] = pods()
        self.assertEqual(pod["spec"]["containers"][0]["resources"]["limits"], {"memory": "300Mi", "cpu": "1500m"})
        self.assertEqual(pod["spec"]["volumes"][0]["emptyDir"], {"sizeLimit": "700Mi"})

        with self.call(0, zenith, "POST", "run", {"command": "sh mark three; sleep 800", "stream": True}) as stream:
            self.assertEqual(next(event for event in map(json.loads, stream) if event["event"] == "stdout")["data"], "three\n")
            with self.call(1, acme, "GET", "sessions") as answer:
                [session] = json.load(answer)["sessions"]
            self.call(1, acme, "DELETE", f"sessions/{session['id']}").close()
            [left] = pods()
            self.assertNotEqual(left["metadata"]["labels"]["hexward-owner"], pod["metadata"]["labels"]["hexward-owner"])

            container = self.replicas[0]["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
            sh(f"in-guest ctr -n k8s.io task kill --all --signal KILL {container}")
            with contextlib.suppress(Exception):
                stream.read()
        wait_until("the dead replica's pod has ended", lambda: all(pod["status"]["phase"] == "Succeeded" for pod in pods()))
        sh("kubectl -n hexward create job now --from cronjob/hexward-collect")
        wait_until("it has been collected", lambda: not pods())


if __name__ == "__main__":
    unittest.main(verbosity=2)
