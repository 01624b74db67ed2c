import json

import pytest

from fieldmark import InputError
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.photos.sightings import read_sightings

DEPLOYMENTS = "deploymentID,locationID,latitude,longitude,timestampIssues\nd1,pond,1,2,false\nd2,NA,3,4,true\n"
MEDIA = """mediaID,deploymentID,timestamp,filePath,fileMediatype
m1,d1,2024-06-01T12:00:00+02:00,media/1.jpg,image/jpeg
m2,d1,2024-06-01T12:00:05+02:00,media/2.jpg,image/jpeg
m3,d1,2024-06-01T12:00:06+02:00,media/3.jpg,image/jpeg
m4,d2,2024-06-01T10:00:00Z,media/4.jpg,image/jpeg
m5,d2,2024-06-01T10:00:01Z,https://example.org/5.jpg,image/jpeg
m6,d2,2024-06-01T10:00:02Z,media/6.mp4,video/mp4
"""
HEADER = (
    "deploymentID,mediaID,eventID,eventStart,eventEnd,observationLevel,observationType,scientificName,"
    "classificationMethod,bboxX,bboxY,bboxWidth,bboxHeight\n"
)
SPAN = "2024-06-01T10:00:00Z,2024-06-01T10:00:05Z"
FOX = f"d1,,e1,{SPAN},event,animal,Vulpes vulpes,human\n"


@pytest.fixture
def package(camtrap):
    def make(*observations, media=MEDIA, **more):
        rows = HEADER + "".join(observations)
        return camtrap.write("package", deployments=DEPLOYMENTS, media=media, observations=rows, **more)

    return make


def of_photo(media, kind, name="", method="human", box=",,,"):
    return f"d1,{media},e1,{SPAN},media,{kind},{name},{method},{box}\n"


def labels(folder):
    return [(s.path.stem, s.label, s.region and s.region.box) for s in read_dataset(folder, Names()).samples]


def test_an_event_holds_its_deployment_s_photos_from_its_start_to_its_end(package, caplog):
    folder = package(FOX, f"d2,,,{SPAN},event,animal,Meles meles,\n")
    dataset = read_dataset(folder, Names())
    assert [(s.path, s.label, s.group, s.site) for s in dataset.samples] == [
        (folder / "media/1.jpg", "Vulpes vulpes", "d1/e1", "pond"),
        (folder / "media/2.jpg", "Vulpes vulpes", "d1/e1", "pond"),
        (folder / "media/4.jpg", "Meles meles", "d2/2024-06-01T10:00:00+00:00", "3,4"),
    ]
    assert dataset.ranks == {"genus": {"Meles meles": "Meles", "Vulpes vulpes": "Vulpes"}}
    assert "photos at URLs, which are never downloaded (1), videos and sounds (1)" in caplog.text
    assert [(s.path.stem, s.group[1:], "timestamp" in s.cells) for s in read_sightings(folder)][1:] == [
        ("2", ("e1",), True),
        ("3", (), True),
        ("4", ("2024-06-01T10:00:00+00:00",), False),
    ]


@pytest.mark.parametrize(
    ("observations", "expected"),
    [
        ([of_photo("m1", "blank")], []),
        ([of_photo("m1", "unclassified")], [("Vulpes vulpes", None)]),
        ([of_photo("m1", "animal", "Vulpes")], []),
        ([of_photo("m1", "animal", "Meles meles", box="0.1,0.2,,")], [("Meles meles", None)]),
        ([of_photo("m1", "animal", "Felis", "machine", "0.1,0.2,0.3,0.4")], [("Vulpes vulpes", (0.1, 0.2, 0.4, 0.6))]),
        ([of_photo("m1", "animal", name) for name in ("Sus", "Felis")], []),
        (
            [of_photo("m1", "animal", name, box=f"{x},0,0.5,1") for name, x in (("Sus", 0), ("Felis", 0.5))],
            [("Sus", (0, 0, 0.5, 1)), ("Felis", (0.5, 0, 1, 1))],
        ),
    ],
)
def test_which_observation_labels_a_photo(package, observations, expected):
    assert [found[1:] for found in labels(package(FOX, *observations)) if found[0] == "1"] == expected


def test_the_package_s_taxonomy_gives_ranks_and_rules_out_wide_names(package):
    taxa = [{"scientificName": "Aves", "taxonRank": "class"}, {"scientificName": "Vulpes vulpes", "family": "Canidae"}]
    dataset = read_dataset(package(FOX, of_photo("m3", "animal", "Aves"), taxonomic=taxa), Names())
    assert (dataset.classes, dataset.ranks["family"]) == (["Vulpes vulpes"], {"Vulpes vulpes": "Canidae"})


def test_a_package_that_nobody_has_classified_can_be_named_but_not_learned(package):
    assert len(read_sightings(package())) == 4
    with pytest.raises(InputError, match="no photos of named animals"):
        labels(package())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("media/1.jpg", "../1.jpg", r"media.csv:2: .* must lie within the package's folder"),
        ("media/", "https://example.org/", "holds no photos of its own, only photos at URLs"),
        ("12:00:00+02:00", "12:00:00", r"media.csv:2: .* is not a time with its zone"),
        ("m2,d1", "m2,d9", r"media.csv:3: .* no deploymentID 'd9'"),
        ("m2,d1", "m1,d1", "'m1' is there twice"),
        ("filePath", "file", "lacks the columns filePath"),
    ],
)
def test_a_faulty_package_is_refused_with_its_line(package, old, new, message):
    with pytest.raises(InputError, match=message):
        read_sightings(package(FOX, media=MEDIA.replace(old, new)))


def results(*images, **info):
    return json.dumps({"info": info, "detection_categories": {"1": "animal"}, "images": images})


def test_a_detector_s_own_threshold_and_sequences_count(write):
    found = [{"category": "1", "conf": conf, "bbox": [0.5, 0.25, 0.25, 0.5]} for conf in (0.5, 0.8)]
    image = {"file": write("a.jpg", "").name, "seq_id": 7, "detections": found}
    (sighting,) = read_sightings(
        write("md.json", results(image, detector_metadata={"typical_detection_threshold": 0.8}))
    )
    assert (sighting.region.box, sighting.region.in_pixels, sighting.group) == ((0.5, 0.25, 0.75, 0.75), False, ("7",))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (results()[:-2], "is not valid JSON"),
        ("[]", "as MegaDetector's results do"),
        (results({"detections": []}), "image 1: does not follow MegaDetector's format: it lacks 'file'"),
        (results({"file": "a", "detections": [{"category": "1", "conf": 1, "bbox": [5, 5, 90, 90]}]}), "from 0 to 1"),
    ],
)
def test_faulty_results_are_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        read_sightings(write("md.json", content))
