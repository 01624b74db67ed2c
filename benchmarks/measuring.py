"""Timing whole commands, and naming the machine."""

import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from fieldmark.data.base.threads import cores

FIELDMARK = (sys.executable, "-m", "fieldmark")

# A child's peak counts its parent's memory up to the moment that it starts, so a small process starts it.
_WATCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # The peak resident memory of its largest process.

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def cost(*command, status=0, rounds=1, **variables):
    """Run a command from a cold process, and give the median of its rounds."""
    costs = []
    for _ in range(rounds):
        began = time.perf_counter()
        watched = [sys.executable, "-S", "-c", _WATCHER, *map(str, command)]
        run = subprocess.run(watched, capture_output=True, text=True, env=os.environ | variables)
        if run.returncode != status:
            sys.exit(f"{command} failed:\n{run.stderr}")
        costs.append(Cost(time.perf_counter() - began, int(run.stdout) / (1e6 if sys.platform == "darwin" else 1e3)))
    return sorted(costs)[rounds // 2]


def hardware():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", info)
    flags = [flag for flag in ("avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp") if flag in info]
    gpu = "import torch; print(torch.__version__, *[torch.cuda.get_device_name()] if torch.cuda.is_available() else [])"
    torch = subprocess.run([sys.executable, "-c", gpu], capture_output=True, text=True).stdout.strip()
    return f"{cores()} cores of {name[1] if name else platform.processor()} ({', '.join(flags)}); torch {torch}"
