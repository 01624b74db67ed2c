"""`demo`: the real commands, run on a synthetic field guide."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import typer

from fieldmark.cli.printing import say
from fieldmark.data.demo.synthetic_guide import write_guide


def run_demo(app: typer.Typer, out: Path, *, seed: int, device: str | None, settings: Sequence[str]) -> None:
    say(f"Drawing a synthetic field guide in {out}. Its birds are invented.")
    guide = write_guide(out, seed=seed)
    embeddings, model = out / "birds.safetensors", out / "model"
    report, explanation = out / "report.html", out / "explanation.png"
    on_device = ["--device", device] if device else []
    seeded = [*on_device, *(["--seed", seed] if seed else [])]
    tables = ["--attributes", guide.attributes, "--attributes", guide.taxonomy]
    changes = [word for setting in settings for word in ("--set", setting)]
    commands: list[list[object]] = [
        ["build-embeddings", *tables, "--articles", guide.articles, "--out", embeddings, *seeded],
        ["train", guide.photos, "--embeddings", embeddings, "--out", model, "--keep-patches", *seeded, *changes],
        ["evaluate", model, guide.photos, "--report", report, *on_device],
        ["explain", model, guide.mystery_photo, "--out", explanation, *on_device],
        ["query", model, guide.mystery_photo, "--top", 3, *on_device],
    ]
    lines = [shlex.join(["fieldmark", *map(str, command)]) for command in commands]
    for line, command in zip(lines, commands, strict=True):
        say(f"\n$ {line}")
        if status := app([str(word) for word in command], prog_name="fieldmark", standalone_mode=False):
            raise typer.Exit(status)
    say(f"\nThat photo shows the {guide.mystery_species}, a species that had no training photos.")
    say("\nThe commands, to copy:")
    for line in lines:
        say(f"  {line}")
    say(f"\nOpen {explanation} to see why, and {report} for the model's accuracy.")
    say(f"To try it in a browser: {shlex.join(['fieldmark', 'serve', str(model)])}")
