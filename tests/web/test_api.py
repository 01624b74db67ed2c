import asyncio
import base64
import io
import socket
import time
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import fieldmark
from fieldmark import InputError
from fieldmark.pipelines.explain import EncodedPhoto
from fieldmark.vision.encoder.outputs import PhotoFeatures
from fieldmark.web.api import create_app
from fieldmark.web.app import without_flags
from fieldmark.web.batcher import Batcher
from fieldmark.web.held_photos import HeldPhoto, HeldPhotos
from fieldmark.web.limits import Limits
from fieldmark.web.server import _listening


@pytest.fixture
def client(served):
    with httpx.Client(base_url=served.url, trust_env=False, timeout=60) as opened:
        yield opened


@pytest.fixture
def photo(swatches):
    return swatches.photos / "test" / "ccc 2" / "0.png"


def test_it_listens_on_loopback_and_answers_as_query_does(served, client, photo):
    files = [("photo", ("a.png", photo.read_bytes())), ("photo", ("notes.txt", b"words"))]
    first, second = client.post("api/query", files=files, data={"top": 2, "among": "CCC_2\nbbb 1\n"}).json()
    (expected,) = fieldmark.query(served.model, photo, among=["ccc 2", "bbb 1"])
    assert served.url.startswith("http://127.0.0.1:")
    assert (first["image"], first["predictions"][0]["class"]) == ("a.png", "ccc 2")
    assert first["familiarity"] == pytest.approx(expected["familiarity"], abs=0.01)
    assert "not a photo" in second["error"]


def test_replies_are_not_held_back_for_an_acknowledgement():
    with _listening("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_paths_are_never_opened(client, photo, write):
    assert client.post("api/query", data={"photo": str(photo)}).status_code == 400
    listed = client.post("api/query", files={"photo": photo.read_bytes()}, data={"among": str(write("l.txt", "ccc 2"))})
    assert (listed.status_code, "match no class" in listed.json()["detail"]) == (400, True)


def test_explaining_and_browsing(served, client, swatches):
    content = (swatches.photos / "test" / "aaa 0" / "0.png").read_bytes()
    explained = client.post("api/explain", files={"photo": content}).json()
    about = client.get("api/class", params={"name": served.odd_name}).json()
    assert explained["classes"][0]["class"] == served.odd_name
    assert "&lt;img src=x" in explained["html"]
    assert (about["photos"], about["facts"]["family"], len(about["neighbours"]["transr"])) == (8, "red50", 5)
    assert len(client.get("api/classes").json()) == 27
    assert client.get("api/class", params={"name": "dodo"}).status_code == 404
    assert client.post("api/explain", files={"photo": b"words"}).status_code == 400
    assert "/api/query" in client.get("openapi.json").json()["paths"]


def test_large_uploads_are_refused_whether_or_not_they_declare_their_size(client):
    request = client.build_request("POST", "api/query", files={"photo": bytes(600_000)})
    kind = {"content-type": request.headers["content-type"]}
    assert client.send(request).status_code == 413
    assert client.post("api/query", content=iter([request.read()]), headers=kind).status_code == 413


def test_a_full_queue_refuses_and_stalled_uploads_give_way(served, client, photo):
    start = (
        b"POST /api/query HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    )
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(served.url).port), 20))
            for _ in range(8)
        ]
        for connection in stalled:
            connection.sendall(start)
        time.sleep(0.5)
        busy = client.post("api/query", files={"photo": photo.read_bytes()})
        assert (busy.status_code, busy.headers["retry-after"]) == (503, "1")
        assert all(connection.recv(12) == b"HTTP/1.1 408" for connection in stalled)
    assert client.post("api/query", files={"photo": photo.read_bytes()}).status_code == 200


def test_a_request_for_another_name_is_refused(client):
    assert client.get("api/classes", headers={"host": "elsewhere.invalid"}).status_code == 400


def test_concurrent_photos_share_a_batch_and_keep_their_own_questions(swatches):
    classifier, batches = fieldmark.load(swatches.model), []
    classifier.model.encoder.register_forward_pre_hook(lambda _, inputs: batches.append(len(inputs[0])))
    names = ["aaa 0", "ccc 2", "sss 18"]

    async def ask_together():
        batcher = Batcher(classifier)
        photos = [(swatches.photos / "test" / name / "0.png").read_bytes() for name in names]
        questions = [classifier.options(top=top) for top in (1, 2, 3)]
        return await asyncio.gather(*map(batcher.answer, names, photos, questions))

    answers = asyncio.run(ask_together())
    assert batches == [3]
    assert [(a["predictions"][0]["class"], len(a["predictions"])) for a in answers] == list(
        zip(names, (1, 2, 3), strict=True)
    )


def test_a_small_file_of_too_many_pixels_is_refused(client):
    Image.new("1", (2000, 2000)).save(content := io.BytesIO(), "PNG")
    for route in ("api/query", "api/explain"):
        assert client.post(route, files={"photo": content.getvalue()}).status_code == 413


def test_given_counts_in_every_route_as_it_does_in_query(served, client, photo):
    given, files = ["family=red205", "mix=green"], {"photo": photo.read_bytes()}
    plain, expected = (fieldmark.query(served.model, photo, top=2, given=each)[0] for each in (None, given))
    key = client.post("api/photos", files=files).json()["key"]
    lists = [
        client.post("api/query", files=files, data={"given": given}).json()[0]["predictions"],
        client.post("api/explain", files=files, data={"given": "\n".join(given)}).json()["classes"],
        client.post(f"api/photos/{key}/answer", data={"given": given}).json()["predictions"],
    ]
    second = expected["predictions"][1]["probability"]
    assert second != pytest.approx(plain["predictions"][1]["probability"], rel=0.1, abs=0)
    assert [each[1]["probability"] for each in lists] == pytest.approx([second] * 3, rel=0.01, abs=0)


def test_a_held_photo_is_encoded_once(swatches, photo):
    classifier, batches = fieldmark.load(swatches.model), []
    classifier.model.encoder.register_forward_pre_hook(lambda *_: batches.append(1))
    with TestClient(create_app(classifier, Limits(), hosts=["testserver"])) as client:
        key = client.post("/api/photos", files={"photo": photo.read_bytes()}).json()["key"]
        for form in ({}, {"among": "ccc 2\nbbb 1"}, {"given": "family=red50"}):
            found = client.post(f"/api/photos/{key}/answer", data=form | {"explained": True}).json()
            assert (found["answer"]["name"], "ccc 2" in found["html"]["marks"]) == ("ccc 2", True)
        assert client.post("/api/photos/other/answer").status_code == 404
    assert batches == [1]


def test_held_photos_are_forgotten_when_idle_or_crowded_out():
    none = np.zeros(0)
    features = PhotoFeatures(none, none, none, (np.zeros(30, np.uint8),))
    photo = HeldPhoto(EncodedPhoto(features, [], None), bytes(10))

    async def hold():
        held = HeldPhotos(most_bytes=100, idle_seconds=0.01)
        first, second = held.add(photo), held.add(photo)
        held.get(first)
        third = held.add(photo)
        assert [held.get(key) is photo for key in (first, second, third)] == [True, False, True]
        await asyncio.sleep(0.05)
        assert [held.get(first), held.get(third)] == [None, None]

    asyncio.run(hold())


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"top": 11}, "top 11: an explanation has room for 10 classes at most."),
        ({"box": "5,5,1,1"}, "box: the box ['5', '5', '1', '1'] has no area. Check the order of its columns."),
        ({"among": "cccc 2"}, "among: 1 of the names match no class:\n  'cccc 2': did you mean 'ccc 2'?"),
        ({"given": "famly=red50"}, "given famly=red50: the model has no fact 'famly'. Did you mean 'family'?"),
    ],
)
def test_messages_name_fields_and_never_flags(client, photo, form, message):
    assert client.post("api/explain", files={"photo": photo.read_bytes()}, data=form).json() == {"detail": message}


def test_advice_for_the_command_line_is_dropped():
    error = InputError("--given a=b: this model has no facts. Train it with --attributes or --triples.")
    assert without_flags(error) == "given a=b: this model has no facts."


def test_look_alikes_differ_in_one_colour_and_every_offered_value_is_taken(swatches, client, photo):
    about = client.get("api/class", params={"name": "ccc 2"}).json()
    assert sum(np.not_equal(swatches.colours["ccc 2"], swatches.colours[about["look_alikes"][0]])) == 1
    assert about["groups"] == {"family": "red50"}
    patch = Image.open(io.BytesIO(base64.b64decode(about["patches"][0].partition(",")[2])))
    assert np.mean(patch, axis=(0, 1)) == pytest.approx(swatches.colours["ccc 2"], abs=25)
    given = [f"{each['fact']}={value}" for each in client.get("api/facts").json() for value in each["values"]]
    assert len(given) == 6
    assert client.post("api/query", files={"photo": photo.read_bytes()}, data={"given": given}).status_code == 200
