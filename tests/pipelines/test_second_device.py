"""Runs the checks in `second_device`. Their device cannot be removed from a process, so they get one of their own."""

import subprocess
import sys
from pathlib import Path


def test_on_a_simulated_gpu(tmp_path):
    folder = Path(__file__).parent / "second_device"
    checks = sorted(path.name for path in folder.glob("check_*.py"))
    command = [sys.executable, "-m", "pytest", *checks, "-q", "--tb=short", f"--basetemp={tmp_path / 'checks'}"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
