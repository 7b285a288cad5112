"""The peers: how each is built and started, and which version it is."""

import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from .paths import CACHE, ROOT

PEERS = ("halide", "jax", "numba", "numpy", "rayon")
CRANELIFT = "cranelift"
CRATE = ROOT / "peers" / "rayon_peer"


def command(peer: str, subject: list[str]) -> list[str]:
    if peer == CRANELIFT:
        return ["env", "KENAZ_CC=none", *subject]
    if peer == "rayon":
        return [_build_crate()]
    return [sys.executable, "-B", "-P", "-m", f"peers.{peer}_peer"]


def version(peer: str) -> str:
    if peer == CRANELIFT:
        return _locked(ROOT.parent, "cranelift-codegen")
    if peer == "rayon":
        rustc = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
        return f"{_locked(CRATE, peer)} (rustc {rustc})"
    if peer == "numpy":
        return f"{metadata.version('numpy')} (scipy {metadata.version('scipy')})"
    return metadata.version(peer)


def _locked(workspace: Path, crate: str) -> str:
    packages = tomllib.loads((workspace / "Cargo.lock").read_text())["package"]
    return str(next(p["version"] for p in packages if p["name"] == crate))


def _build_crate() -> str:
    target = CACHE / "target"
    subprocess.run(
        ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", target],
        cwd=CRATE,
        env=os.environ | {"RUSTFLAGS": "-C target-cpu=native"},
        check=True,
    )
    return str(target / "release" / "rayon-peer")
