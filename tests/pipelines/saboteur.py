"""Runs a command in forks of one warm process, harms each, and prints what became of its output as JSON lines.

Usage: saboteur.py OUT COMMAND...  OUT holds an earlier result, which every harmed run starts from.
"""

import json
import os
import random
import resource
import shutil
import signal
import sys
import time
from importlib import import_module
from pathlib import Path


def content(out):
    if out.is_file():
        return out.read_bytes()
    manifest = json.loads((out / "model.json").read_text())
    files = [name for member in manifest.get("members", [manifest]) for name in member["files"].values()]
    return [manifest, *((out / name).read_bytes() for name in files)]


def run(command, harm=lambda: None, *, kill_after=None):
    from fieldmark.cli.app import main

    if not (child := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.argv = ["fieldmark", *command]
            harm()
            main()
        except SystemExit as stop:
            os._exit(stop.code or 0)
        finally:
            os._exit(99)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def die_at_rename(out, count):
    """Die just as the count-th finished file would take its place."""
    renames = iter(range(1, 99))

    def watch(event, arguments):
        if event == "os.rename" and str(arguments[1]).startswith(str(out)) and next(renames) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    return lambda: sys.addaudithook(watch)


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def sabotage(out, command):
    spare, earlier = out.with_name("spare"), content(out)
    copy = shutil.copytree if out.is_dir() else shutil.copy
    copy(out, spare)
    began = time.monotonic()
    assert run(command) == 0
    seconds, finished, chance = time.monotonic() - began, content(out), random.Random(0)
    assert finished != earlier
    harms = {
        "full disk": lambda: run(command, fill_the_disk),
        "rename": lambda: run(command, die_at_rename(out, chance.randint(2, 4) if out.is_dir() else 1)),
        "random": lambda: run(command, kill_after=chance.uniform(0, seconds)),
    }
    outcomes = {}
    for name, harmed in harms.items():
        shutil.rmtree(out) if out.is_dir() else out.unlink()
        copy(spare, out)
        status = harmed()
        outcomes[name] = [status, "earlier" if content(out) == earlier else "new" if content(out) == finished else "?"]
    return outcomes | {"next run": [run(command), content(out) == finished]}


if __name__ == "__main__":
    for slow in (
        "fieldmark.pipelines.training.run",
        "fieldmark.report.evaluation_page",
        "fieldmark.report.canvas",
        "fieldmark.kg.transr.training",
        "onnxscript",
    ):
        import_module(slow)  # Once, for every fork.
    zero = import_module("torch").zeros(1)
    import_module("fieldmark.vision.runtime.onnx_export").trace(lambda x: [x + 1], [], [zero])  # It loads much more.

    for line in sys.stdin:
        target, *words = json.loads(line)
        print(json.dumps(sabotage(Path(target), words)), flush=True)
