"""The manual's commands run, its output is the real one, and its links and paths lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def shape(line):
    """Figures differ a little from one CPU to another."""
    return " ".join(re.sub(r"\d[\d.,]*", "N", line).split())


def test_the_demo_and_then_the_tutorial(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, _ = cli("demo", "--out", "my demo")
    species = printed.partition("Ask it about a ")[2].partition(",")[0]
    query = next(line for line in printed.splitlines() if line.startswith("$ fieldmark query"))
    first_answer = cli(*shlex.split(query)[2:])[1].splitlines()[:2]
    assert (status, len(printed.splitlines()) < 35) == (0, True)
    assert (first_answer[0], first_answer[1].endswith(species)) == ("my demo/mystery.jpg", True)
    assert all(Path("my demo", name).stat().st_size > 10_000 for name in ("explanation.png", "report.html"))
    assert not Path("my demo", "photos", "train", species).exists()

    monkeypatch.chdir("my demo")
    steps = re.findall(r"```console\n\$ (.*?)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)
    assert len(steps) == 6
    for command, shown in steps:
        status, printed, remarks = cli(*shlex.split(command)[1:])
        assert (status, "image-text" in remarks) == (0, False)
        assert {shape(line) for line in shown.splitlines() if line != "..."} <= set(map(shape, printed.splitlines()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_page_for_contributors_names_real_files():
    paths = re.findall(r"`([\w/]+\.pyi?)`", (ROOT / "docs/contributing.md").read_text("utf-8"))
    assert len(paths) > 20
    assert [path for path in paths if not any((root / path).exists() for root in (ROOT, ROOT / "fieldmark"))] == []
