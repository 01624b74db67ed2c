"""Kills, full disks, a shared cache, and input that is far too large."""

import bz2
import gzip
import json
import os
import resource
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from onnx import ModelProto

import fieldmark
from fieldmark.data.base.provenance import is_own_output
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.report.canvas import to_png
from fieldmark.report.pages import render

EARLIER = {
    "e.safetensors": Embeddings([]).to_bytes(),
    "v.csv": 'class,"transr_0"\nWren,1\n',
    **dict.fromkeys(["r.html", "why.html"], render("page.html")),
    "f.png": to_png(Figure(figsize=(1, 1))),
    "m.onnx": ModelProto(producer_name="fieldmark").SerializeToString(),
}


@pytest.fixture(scope="module")
def saboteur():
    command, pipes = [sys.executable, Path(__file__).with_name("saboteur.py")], subprocess.PIPE
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # Threads do not survive a fork.
    with subprocess.Popen(
        command, stdin=pipes, stdout=pipes, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as run:

        def sabotage(*words):
            print(json.dumps(list(map(str, words))), file=run.stdin, flush=True)
            return json.loads(run.stdout.readline())

        yield sabotage


@pytest.mark.parametrize(
    "verb",
    ["build-embeddings", "train", "add-classes", "ensemble", "embed", "evaluate", "explain", "filters", "export"],
)
def test_a_kill_or_a_full_disk_leaves_the_earlier_output(verb, saboteur, swatches, boxed, tiny, write, tmp_path):
    model, photo = swatches.model, swatches.photos / "test" / "aaa 0" / "0.png"
    if verb == "export":  # A plain model, because each of the five runs traces it.
        plain = tiny | {"backbone": "test_resnet", "backbone_weights": "random", "streams": "global"}
        model = fieldmark.train(boxed, out=tmp_path / "plain", settings=plain).out
    changes = [word for key, value in tiny.items() for word in ("--set", f"{key}={value}")]
    name, *arguments = {
        "build-embeddings": [
            "e.safetensors",
            "--attributes",
            swatches.table,
            "--articles",
            swatches.articles,
            "--dim",
            16,
            "--out",
        ],
        "train": ["model", boxed, *changes, "--out"],
        "add-classes": [
            "model",
            model,
            "--attributes",
            write("new.csv", "class,mix::red,family\nPink,90,red205"),
            "--out",
        ],
        "ensemble": ["model", model, model, "--out"],
        "embed": ["v.csv", model, "--out"],
        "evaluate": ["r.html", model, boxed, "--report"],
        "explain": ["why.html", model, photo, "--out"],
        "filters": ["f.png", model, "aaa 0", photo, "--out"],
        "export": ["m.onnx", model, "--out"],
    }[verb]
    out = shutil.copytree(model, tmp_path / name) if name == "model" else write(name, EARLIER[name])
    outcomes = saboteur(out, verb, *arguments, out)
    assert outcomes.pop("random")[1] in ("earlier", "new")
    assert outcomes == {"full disk": [2, "earlier"], "rename": [-9, "earlier"], "next run": [0, True]}
    assert out.is_dir() or is_own_output(out)


def test_two_runs_share_a_cache_that_has_no_room(boxed, tiny, tmp_path, empty_cache, monkeypatch):
    alone = fieldmark.train(boxed, out=tmp_path / "alone", settings=tiny)
    fieldmark.cache(clear=True)
    monkeypatch.setenv("FIELDMARK_CACHE_GB", "0")
    changes = [word for key, value in tiny.items() for word in ("--set", f"{key}={value}")]
    commands = [
        [sys.executable, "-m", "fieldmark", "train", boxed, *changes, "--out", tmp_path / name] for name in "ab"
    ]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(subprocess.call, commands)) == [0, 0]
    assert fieldmark.cache().sections["photos"] == (0, 0)
    for name in "ab":
        assert fieldmark.evaluate(tmp_path / name, boxed)["top1"] == fieldmark.evaluate(alone.out, boxed)["top1"]


def test_a_backbone_that_cannot_be_downloaded(boxed, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-m", "fieldmark", "train", boxed, "--out", tmp_path / "m"]
    run = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert (run.returncode, "backbone_weights=FILE" in run.stderr, "Traceback" in run.stderr) == (2, True, False)


def laughs():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    return f'<!DOCTYPE r [<!ENTITY e0 "{"ha" * 500}">{entities}]>'


def zipped(path, member):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(member, "w") as file,
    ):
        for _ in range(9):
            file.write(bytes(2**26))


RDF = '<r:RDF xmlns="http://e.org/" xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
BOMBS = {
    "table.csv.gz": ("--attributes", lambda: gzip.compress(b"a,b\n" * 2**22) * 64, "over 512 MB"),
    "cell.csv": ("--attributes", lambda: b"class,a\nJay," + b"x" * 10**7, "cannot be read as a table"),
    "line.nt.gz": ("--triples", lambda: gzip.compress(b"<" * 2**24) * 99, "has a line of over 4 MB"),
    "dump.nt.bz2": (
        "--triples",
        lambda: bz2.compress((b"#" + b"x" * 2**16 + b"\n") * 2**8) * 999,
        "grows over 300 times",
    ),
    "nested.ttl": ("--triples", lambda: b"<a> <b> " + b"[ <b> " * 10**5, "not valid RDF"),
    "laughs.rdf": (
        "--triples",
        lambda: f"{laughs()}{RDF}<r:Description><a>&e10;</a></r:Description></r:RDF>",
        "not valid RDF",
    ),
    "book.xlsx": ("--attributes", None, "past the limit"),
    "vectors.npz": ("--class-vectors", None, "over 512 MB"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_input_past_a_limit_is_refused_within_two_gigabytes_and_a_minute(name, write, tmp_path):
    option, make, message = BOMBS[name]
    write(name, make()) if make else zipped(tmp_path / name, "a.npy")
    given = f"own={tmp_path / name}" if option == "--class-vectors" else tmp_path / name
    command = [
        "build-embeddings",
        option,
        given,
        "--classes",
        write("c.txt", "Jay"),
        "--out",
        tmp_path / "e.safetensors",
    ]

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    run = subprocess.run([sys.executable, "-m", "fieldmark", *command], preexec_fn=cap, capture_output=True, text=True)
    assert (run.returncode, message in run.stderr) == (2, True), run.stderr


@pytest.mark.parametrize(("part", "key"), [("encoder", "image_size"), ("head", "classes")])
def test_a_model_that_claims_a_vast_size_is_refused(swatches, tmp_path, part, key):
    manifest = shutil.copytree(swatches.model, tmp_path / "m") / "model.json"
    content = json.loads(manifest.read_text())
    content[part][key] = 10**8
    manifest.write_text(json.dumps(content))
    with pytest.raises(fieldmark.InputError, match="is damaged"):
        fieldmark.load(tmp_path / "m")


def test_the_version_and_shell_completion():
    def printed(*words, **variables):
        command = [sys.executable, "-m", "fieldmark", *words]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stdout

    assert printed("--version") == f"fieldmark {fieldmark.__version__}\n"
    assert printed(_FIELDMARK_COMPLETE="complete_bash", COMP_WORDS="fieldmark tr", COMP_CWORD="1") == "train\n"
