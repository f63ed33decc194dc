"""npm_registry.py FOLDER COMMAND...: runs the command with a registry on loopback that has the tarballs in FOLDER."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        pass


def publish(tarball: Path, site: Path, address: str) -> None:
    with tarfile.open(tarball) as package:
        manifest = json.load(package.extractfile("package/package.json") or sys.exit(f"{tarball} has no manifest"))
    (site / tarball.name).symlink_to(tarball)
    name, version = manifest["name"], manifest["version"]
    versions = {version: {**manifest, "dist": {"tarball": f"{address}/{tarball.name}"}}}
    (site / name).parent.mkdir(exist_ok=True)
    (site / name).write_text(json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": versions}))


with tempfile.TemporaryDirectory() as site:
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site))
    address = f"http://127.0.0.1:{server.server_port}"
    for tarball in Path(sys.argv[1]).resolve().glob("*.tgz"):
        publish(tarball, Path(site), address)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[2:], env={**os.environ, "npm_config_registry": address}))
