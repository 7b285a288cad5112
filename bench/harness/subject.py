"""Builds kenaz's side of the comparison."""

import json
import os
import subprocess

from .paths import ROOT


def build_subject() -> str:
    """The path of a release build of `kenaz-bench`, which has wgpu only if it is to use a GPU."""
    command = ["cargo", "build", "--release", "--locked", "--bin", "kenaz-bench"]
    if os.environ.get("KENAZ_TARGET") != "gpu":
        command.append("--no-default-features")
    command.append("--message-format=json-render-diagnostics")
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return str(next(path for line in lines if (path := json.loads(line).get("executable"))))
