from itertools import product

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.photos.nesting import ClassFolders

TREES = {
    "Broadleaf/Oak": ["Sessile Oak", "Holm Oak", "Cork Oak"],
    "Broadleaf/Maple": ["Sycamore", "Field Maple"],
    "Broadleaf": ["Beech", "Hazel", "Rowan"],
    "Conifer/Pine": ["Scots Pine", "Stone Pine"],
    "Conifer": ["Yew", "Larch"],
}
FOREST = [f"{above}/{tree}" for above, trees in TREES.items() for tree in trees]
WORDS = ["".join(letters) for letters in product("bcd", "aiu", "lnt", "oy")]


@pytest.fixture
def read(tmp_path, write):
    def read_folders(folders, *arguments):
        for folder in folders:
            write(f"{folder}/1.jpg", b"")
        return read_dataset(tmp_path, Names(), ClassFolders(*arguments))

    return read_folders


def test_a_download_with_a_hierarchy_of_uneven_depth(read, caplog):
    others = ["data/drawings/Conifer/Yew", "samples/small", "data/test/conifer/pine/scots_pine"]
    dataset = read([*(f"data/train/{folder}" for folder in FOREST), *others])
    assert dataset.classes == sorted(folder.rpartition("/")[2] for folder in FOREST)
    assert [sample.label for sample in dataset.for_evaluation()[1]] == ["Scots Pine"]
    assert [(of["Cork Oak"], of["Yew"]) for of in dataset.ranks.values()] == [("Broadleaf", "Conifer"), ("Oak", "Yew")]
    assert "samples, drawings" in caplog.text


@pytest.mark.parametrize(
    "inner",
    [
        ["2021-05-03", "2022_06_11 by the weir"],
        ["Site A/2021", "Site B/2021"],
        ["DCIM/100CANON", "cam2"],
        ["adult male", "Female", "juvenile"],
        ["images"],
    ],
)
def test_folders_that_only_file_a_classs_photos(read, inner):
    dataset = read(f"{name}/{folder}" for name in ("Teal", "Smew") for folder in inner)
    assert (dataset.classes, dataset.ranks, len(dataset.samples)) == (["Smew", "Teal"], {}, 2 * len(inner))


@pytest.mark.parametrize("moved", ["Yew", "Conifer/Taxus/Yew"])
def test_another_split_may_file_a_class_higher_or_lower(read, moved):
    dataset = read([*(f"train/{folder}" for folder in FOREST), f"test/{moved}"])
    assert (len(dataset.classes), dataset.samples[-1].label, dataset.ranks["level2"]["Yew"]) == (12, "Yew", "Yew")


def test_dates_below_a_hierarchy(read):
    assert len(read(f"{folder}/{year}" for folder in FOREST for year in (2020, 2021)).classes) == len(FOREST)


def test_splits_inside_class_folders(read):
    dataset = read(["Teal/train", "Teal/test", "Smew/train"])
    assert [sample.label for sample in dataset.for_training()] == ["Smew", "Teal"]


@pytest.mark.parametrize(
    "folders",
    [
        ["Teal/Marsh", "Teal/Weir", "Smew/Marsh"],
        ["Teal/Marsh", "Teal/Weir", "Smew/Harbour"],
        ["Ducks/Teal", "Ducks/Smew", "Coot"],
        [f"{name}/{name}_{number}" for name in ("Teal", "Smew") for number in range(8)],
        [f"{name}/{name} {stage}" for name in WORDS[:6] for stage in ("male", "in flight")],
        [*FOREST, "Conifer"],
        [*FOREST, "Conifer/Other", "Broadleaf/Other"],
    ],
)
def test_doubtful_folders_are_a_question(read, folders):
    with pytest.raises(InputError, match=r"(?s)sites.*class_folders.*1.*class_folders.*innermost"):
        read(folders)


@pytest.mark.parametrize(
    ("setting", "classes", "ranks"),
    [
        ("1", ["Bean", "Pea"], []),
        ("innermost", ["healthy", "rust"], []),
        ("joined", ["Bean healthy", "Bean rust", "Pea healthy"], ["level1"]),
    ],
)
def test_the_setting_or_the_known_classes_settle_it(read, setting, classes, ranks):
    folders = ["Bean/healthy", "Bean/rust", "Pea/healthy"]
    dataset = read(folders, setting)
    assert (dataset.classes, list(dataset.ranks)) == (classes, ranks)
    assert read(folders, "auto", [name.upper() for name in classes]) == dataset


def test_known_classes_beat_the_shape(read):
    assert read(FOREST, "auto", ["Conifer", "Broadleaf"]).classes == ["Broadleaf", "Conifer"]


def test_two_groups_of_one_name_stay_apart(read):
    ranks = read(["Trees/Other/Yew", "Herbs/Other/Dill"], "innermost").ranks
    assert ranks["level2"] == {"Yew": "Trees/Other", "Dill": "Herbs/Other"}


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.sampled_from(["Red", "Blue"]), max_size=3), min_size=12, max_size=20))
def test_any_tree_gives_its_known_leaves_and_their_groups(tmp_path_factory, groups):
    root = tmp_path_factory.mktemp("tree")
    for above, name in zip(groups, WORDS, strict=False):
        root.joinpath(*above, name).mkdir(parents=True)
        root.joinpath(*above, name, "1.jpg").touch()
    dataset = read_dataset(root, Names(), ClassFolders(known=WORDS))
    assert [sample.label for sample in dataset.samples] == [sample.path.parent.name for sample in dataset.samples]
    tops = {sample.label: sample.path.relative_to(root).parts[0] for sample in dataset.samples}
    assert dataset.ranks.get("level1", tops) == tops
