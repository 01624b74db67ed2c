"""`demo`: the real commands, run on a synthetic field guide."""

import io
import shlex
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import typer

from fieldmark.cli.printing import say
from fieldmark.data.demo.synthetic_guide import write_guide


def run_demo(app: typer.Typer, out: Path, *, seed: int, device: str | None, settings: Sequence[str]) -> None:
    say(f"Drawing a synthetic field guide in {out}. Its birds are invented, and three of them get no training photos.")
    guide = write_guide(out, seed=seed)
    embeddings, model = out / "birds.safetensors", out / "model"
    report, explanation = out / "report.html", out / "explanation.png"
    on_device = ["--device", device] if device else []
    seeded = [*on_device, *(["--seed", seed] if seed else [])]
    tables = ["--attributes", guide.attributes, "--attributes", guide.taxonomy]
    changes = [word for setting in ("language_model=off", *settings) for word in ("--set", setting)]

    def step(purpose: str, *command: object, shown: tuple[str, ...] = ("",)) -> None:
        """Run a command, and show those lines of its output that start in one of these ways."""
        words = list(map(str, command))
        say(f"\n{purpose}\n$ {shlex.join(['fieldmark', *words])}")
        with redirect_stdout(io.StringIO()) as printed:
            status = app(words, prog_name="fieldmark", standalone_mode=False)
        for line in printed.getvalue().splitlines():
            if line.startswith(shown):
                say(line)
        if status:
            raise typer.Exit(status)

    step(
        "1. Turn the guide's tables and articles into a vector for each species.",
        *("build-embeddings", *tables, "--articles", guide.articles, "--out", embeddings, *seeded),
        shown=("Saved",),
    )
    step(
        "2. Train a model on those vectors and the photos.",
        *("train", guide.photos, "--embeddings", embeddings, "--out", model, "--keep-patches", *seeded, *changes),
        shown=("Saved",),
    )
    step(
        "3. Check it on photos that it has not seen, in percent.",
        *("evaluate", model, guide.photos, "--report", report, *on_device),
        shown=("Seen classes", "Unseen classes"),
    )
    step(
        f"4. Ask it about a {guide.mystery_species}, a species that had no training photos.",
        *("query", model, guide.mystery_photo, "--top", 3, *on_device),
    )
    step("5. Ask it why.", "explain", model, guide.mystery_photo, "--out", explanation, *on_device, shown=("Saved",))
    say(f"\nOpen {explanation} to see why, and {report} for the model's accuracy.")
    say(f"To try it in a browser: {shlex.join(['fieldmark', 'serve', str(model)])}")
