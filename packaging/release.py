#!/usr/bin/env python3
"""Builds the release files for this machine's processor: an archive, a .deb, a wheel and npm's tarballs.

It needs Python 3.11 with pip, npm, dpkg-deb, GNU tar, readelf and cargo. To compile, it also needs micromamba.
"""

import argparse
import hashlib
import json
import os
import shutil
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

import notices
import programs
from programs import GLIBC, MACHINE, MACHINES, ROOT, printed_by

PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
VERSION = PACKAGE["version"]
LICENCES = [ROOT / "LICENSE-APACHE", ROOT / "LICENSE-MIT"]
DOCS = "share/doc/hexward"
MANUAL = "share/man/man1/hexward.1"
PROFILE = "share/apparmor/extra-profiles/hexward"
ZSH = "share/zsh/site-functions/_hexward"
GENERATED = {
    MANUAL: ["man"],
    "share/bash-completion/completions/hexward": ["completions", "bash"],
    "share/fish/vendor_completions.d/hexward.fish": ["completions", "fish"],
    ZSH: ["completions", "zsh"],
}


def write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def copy(files: list[Path], folder: Path, mode: int = 0o644) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        Path(shutil.copyfile(file, folder / file.name)).chmod(mode)


def lay_out(built: list[Path], tree: Path) -> None:
    """Everything of a release, as it lies below /usr/local."""
    copy(built, tree / "bin", 0o755)
    said = printed_by(tree / "bin/hexward", "--version").strip()
    if said != f"hexward {VERSION}":
        raise SystemExit(f"the programs are those of {said}, and the source is that of {VERSION}")
    for name, arguments in GENERATED.items():
        write(tree / name, printed_by(tree / "bin/hexward", *arguments))
    copy([ROOT / "deploy/apparmor/hexward"], (tree / PROFILE).parent)
    copy([ROOT / "README.md", ROOT / "CHANGELOG.md", *LICENCES], tree / DOCS)
    write(tree / DOCS / "THIRD-PARTY", notices.third_party())


@dataclass(frozen=True)
class Release:
    tree: Path
    scratch: Path
    out: Path

    def archive(self) -> None:
        same_bytes = ["--sort=name", "--owner=0", "--group=0", f"--mtime=@{os.environ['SOURCE_DATE_EPOCH']}"]
        file = self.out / f"{self.tree.name}.tar.gz"
        printed_by("tar", "-czf", file, *same_bytes, "-C", self.tree.parent, self.tree.name)

    def deb(self) -> None:
        root = self.scratch / "deb"
        usr = shutil.copytree(self.tree, root / "usr")
        (usr / ZSH).parent.rename(usr / "share/zsh/vendor-completions")
        printed_by("gzip", "-9n", usr / MANUAL)
        write(usr / DOCS / "copyright", "\n".join(licence.read_text() for licence in LICENCES))
        # A package must not give the right to whatever a user puts in a folder of their own.
        lines = (usr / PROFILE).read_text().splitlines(keepends=True)
        write(usr / PROFILE, "".join(line for line in lines if not line.startswith("@{hexward_folders}+=")))

        files = sorted(file for file in usr.rglob("*") if file.is_file())
        sums = (f"{hashlib.md5(file.read_bytes()).hexdigest()}  {file.relative_to(root)}\n" for file in files)
        write(root / "DEBIAN/md5sums", "".join(sums))
        source = ROOT / "packaging/deb"
        control = (source / "control").read_text()
        size = sum(file.stat().st_size for file in files) // 1024
        # Debian sorts a pre-release before its release only with a tilde.
        fields = {"version": VERSION.replace("-", "~"), "machine": MACHINE.debian, "size": size}
        write(root / "DEBIAN/control", control.format(glibc="{}.{}".format(*GLIBC), **fields))
        copy([source / "postinst", source / "prerm"], root / "DEBIAN", 0o755)
        printed_by("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, self.out)

    def wheel(self) -> None:
        printed_by(
            *(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", self.out, ROOT),
            HEXWARD_RELEASE_TREE=str(self.tree),
            HEXWARD_RELEASE_PLATFORM="manylinux_{}_{}_{}".format(*GLIBC, MACHINE.linux),
        )

    def npm_programs(self) -> None:
        package = self.scratch / "npm-programs"
        shutil.copytree(self.tree / "bin", package / "bin")
        copy([*LICENCES, self.tree / DOCS / "THIRD-PARTY"], package)
        copy([self.tree / PROFILE], (package / PROFILE).parent)
        manifest = {
            "name": f"@hexward/linux-{MACHINE.npm}",
            "version": VERSION,
            "description": f"The programs of hexward for Linux on {MACHINE.npm}",
            "license": PACKAGE["license"],
            "os": ["linux"],
            "cpu": [MACHINE.npm],
            "libc": ["glibc"],
            "preferUnplugged": True,
        }
        self.pack(package, manifest)

    def npm_library(self) -> None:
        """The package `hexward`. It gains what holds only once the programs' packages exist."""
        # Packing compiles it, and nothing of an earlier build may go along.
        built = shutil.ignore_patterns("dist", "node_modules")
        source = shutil.copytree(ROOT / "node", self.scratch / "node", ignore=built)
        packed = printed_by("npm", "pack", "--silent", "--pack-destination", self.scratch, source).split()[-1]
        printed_by("tar", "-xf", self.scratch / packed, "-C", self.scratch)
        package = self.scratch / "package"
        manifest = json.loads((package / "package.json").read_text())
        if manifest["version"] != VERSION:
            raise SystemExit(f"node/package.json has the version {manifest['version']}, and Cargo.toml {VERSION}")
        copy([ROOT / "packaging/npm/hexward"], package / "bin", 0o755)
        copy(LICENCES, package)
        for only_for_the_source in ["files", "scripts", "devDependencies", "private"]:
            manifest.pop(only_for_the_source, None)
        platforms = {f"@hexward/linux-{machine.npm}": VERSION for machine in MACHINES.values()}
        self.pack(package, {**manifest, "bin": {"hexward": "bin/hexward"}, "optionalDependencies": platforms})

    def pack(self, package: Path, manifest: dict[str, object]) -> None:
        # npm ties a package's provenance to this field.
        if repository := os.environ.get("GITHUB_REPOSITORY"):
            manifest["repository"] = {"type": "git", "url": f"git+https://github.com/{repository}.git"}
        write(package / "package.json", json.dumps(manifest, indent=2) + "\n")
        printed_by("npm", "pack", "--silent", "--pack-destination", self.out, package)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="where the files go (default: dist)")
    parser.add_argument("--programs", type=Path, metavar="DIR", help="package these programs, and compile nothing")
    parser.add_argument("--profile", default="dist", help="cargo's profile (default: dist; release compiles sooner)")
    parser.add_argument("--without-extras", action="store_true", help=f"leave out {' and '.join(programs.EXTRAS)}")
    options = parser.parse_args()

    os.umask(0o022)
    with_extras = not options.without_extras
    folder = options.programs or programs.build(options.profile, with_extras)
    built = programs.checked(folder.resolve(), with_extras)
    # Not before the build, where each new value would have the C code compiled again.
    if "SOURCE_DATE_EPOCH" not in os.environ:
        os.environ["SOURCE_DATE_EPOCH"] = printed_by("git", "log", "-1", "--format=%ct").strip()
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        release = Release(Path(scratch, f"hexward-{VERSION}-{programs.TARGET}"), Path(scratch), options.out.resolve())
        lay_out(built, release.tree)
        release.archive()
        release.deb()
        release.wheel()
        release.npm_programs()
        release.npm_library()
    print(*sorted(options.out.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
