"""The `review` page, in Chromium and through its routes."""

import shutil

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

import fieldmark
from fieldmark.data.photos.label_table import LabelTable
from fieldmark.pipelines.review import opened_review
from fieldmark.web.review_api import create_review_app

ODD = "Jay <img src=x onerror=alert(1)>"
KNOWN, MISSING = ("aaa 0", "nnn 13", "zzz 25"), "ccc 2"


@pytest.fixture(scope="module")
def work(swatches, tiny, tmp_path_factory):
    """A model of three classes, with one photo in the wrong folder, and unlabelled photos of a fourth class too."""
    folder = tmp_path_factory.mktemp("review")
    for name in KNOWN:
        shutil.copytree(swatches.photos / "train" / name, folder / "photos" / name)
    (folder / "photos" / KNOWN[0] / "0.png").rename(folder / "photos" / KNOWN[2] / "wrong.png")
    for name in (*KNOWN, MISSING):
        swatches.draw(folder / "heap" / name, name, 8, seed=5)
        for photo in (folder / "heap" / name).iterdir():
            photo.rename(photo.with_name(f"{name} {photo.name}"))
    fieldmark.train(folder / "photos", out=folder / "model", settings=tiny)
    return folder


@pytest.fixture
def client(work, tmp_path):
    options = {"out": tmp_path / "labels.csv", "photos": work / "photos", "device": None}
    with opened_review(work / "model", work / "heap", **options) as review:
        yield TestClient(create_review_app(review, hosts=["testserver"]), headers={"Origin": "http://testserver"})


def labels_in(table):
    return {path.name: label for path, label in LabelTable(table).read().items()}


def test_labelling_by_keyboard_survives_a_kill(work, start, open_page, tiny, tmp_path):
    table, before = tmp_path / "labels.csv", {path: path.read_bytes() for path in work.rglob("*.png")}
    command = "review", work / "model", work / "heap", "--out", table, "--photos", work / "photos"
    with start(*command) as (server, url), open_page(url) as page:
        current, status = page.locator(".picked[aria-current=true]"), page.locator("#status")

        def answer(*keys, labelled):
            name = current.locator("img").get_attribute("alt")
            for key in keys:
                page.keyboard.press(key) if len(key) == 1 or key == "Enter" else page.keyboard.type(key)
            expect(status).to_contain_text(f"{labelled} labelled")
            return name

        expect(page.locator("h2", has_text=f"Trained as {KNOWN[2]}, but looks like {KNOWN[0]}")).to_be_visible()
        assert page.locator(".examples img").count() >= 3
        first = answer("c", ODD, "Enter", labelled=1)
        second = answer("c", "nnn", "Enter", labelled=2)
        assert labels_in(table) == {first: ODD, second: "nnn 13"}
        answer("u", labelled=1)
        expect(current.locator("img")).to_have_attribute("alt", second)
        page.keyboard.press("s")
        expect(page.get_by_text("Skipped")).to_be_visible()
        page.get_by_role("button", name="wrong.png").click()
        answer("Enter", labelled=2)
        server.kill()
    assert labels_in(table) == {first: ODD, "wrong.png": KNOWN[0]}
    assert {path: path.read_bytes() for path in work.rglob("*.png")} == before
    counts = fieldmark.train([work / "photos", table], out=tmp_path / "m", settings=tiny).photo_counts
    assert counts == {ODD: 1, **dict.fromkeys(KNOWN, 8)}


def test_a_new_class_is_proposed_in_the_next_round_and_forgotten_on_undo(client):
    def proposals():
        cards = client.post("/api/round").json()["cards"]
        return {card["photo"]: card["choices"][0]["class"] for card in cards if card["name"].startswith(MISSING)}

    row = next(iter(proposals()))
    assert client.post("/api/label", json={"photo": row, "name": " Deep  blue "}).json() == {"name": "Deep blue"}
    assert (set(proposals().values()), row in proposals()) == ({"Deep blue"}, False)
    assert client.post("/api/undo").json()["cards"][0]["photo"] == row
    assert "Deep blue" not in client.post("/api/round").json()["classes"]
    assert client.post("/api/undo").json()["cards"] == []


def test_an_earlier_table_is_carried_on_and_can_be_undone(work, write):
    table = write("labels.csv", f"path,label\nelsewhere.jpg,Rook\n{work / 'heap' / 'aaa 0' / 'aaa 0 1.png'},AAA_0\n")
    with opened_review(work / "model", work / "heap", out=table, photos=None, device=None) as review:
        assert (review.next_round()["labelled"], review.next_round()["classes"]) == (1, list(KNOWN))
        assert review.undo()["cards"][0]["name"] == "aaa 0 1.png"
    assert labels_in(table) == {"elsewhere.jpg": "Rook"}


@pytest.mark.parametrize("headers", [{"Origin": "http://other.example"}, {"Origin": "null"}, {"Host": "other.example"}])
def test_another_site_cannot_write(client, headers, tmp_path):
    assert client.post("/api/label", json={"photo": 0, "name": "Rook"}, headers=headers).status_code in (400, 403)
    assert client.post("/api/undo", headers=headers).status_code in (400, 403)
    assert not (tmp_path / "labels.csv").exists()


def test_only_its_own_photos_are_served_and_only_names_are_saved(client, tmp_path):
    assert client.get("/photo/0").headers["cross-origin-resource-policy"] == "same-origin"
    assert [client.get(f"/photo/{which}").status_code for which in (-1, 9999, "labels.csv")] == [400] * 3
    for name in ("=1+1", " ", "a" * 300, "a\0b"):
        assert client.post("/api/label", json={"photo": 0, "name": name}).status_code == 400
    assert not (tmp_path / "labels.csv").exists()


def test_a_label_that_cannot_be_saved_is_said_to_be_lost(client, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("fieldmark.data.photos.label_table.replacing", refuse)
    reply = client.post("/api/label", json={"photo": 0, "name": "Rook"})
    assert (reply.status_code, "not saved" in reply.json()["detail"]) == (507, True)
    assert client.post("/api/round").json()["labelled"] == 0
