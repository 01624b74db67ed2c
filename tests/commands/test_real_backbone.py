"""The default recipe, which downloads DINOv2-S once."""

import json
import shlex

import numpy as np
from PIL import Image


def test_the_demo_names_a_species_without_photos(cli, tmp_path):
    status, printed, _ = cli("demo", "--out", tmp_path / "my demo")
    species = printed.partition("That photo shows the ")[2].partition(",")[0]
    query = next(line for line in printed.splitlines() if line.startswith("  fieldmark query"))
    (answer,) = json.loads(cli(*shlex.split(query)[1:], "--format", "json")[1])
    assert status == 0
    assert (answer["predictions"][0]["class"], answer["unknown"]) == (species, False)
    assert not (tmp_path / "my demo" / "photos" / "train" / species).exists()


def test_the_demo_keeps_out_of_other_folders(cli, tmp_path, write):
    write("attributes.csv", "mine")
    assert cli("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "attributes.csv").read_text() == "mine"


def test_the_three_commands_on_real_birds(cli, real_data, tmp_path, write):
    birds, embeddings, model = real_data / "birds20", tmp_path / "birds.safetensors", tmp_path / "model"
    tables = ["--attributes", real_data / "cub", "--attributes", real_data / "taxonomy.csv"]
    knowledge = [*tables, "--articles", real_data / "articles", "--set", "word2vec_epochs=20"]
    unseen = write("unseen.txt", "Least Auklet\nYellow-headed blackbird\nLazuli Bunting\nCaspian Tern\n")
    assert cli("build-embeddings", *knowledge, "--classes", birds, "--out", embeddings)[0] == 0
    assert cli("train", birds, "--embeddings", embeddings, "--unseen", unseen, "--out", model)[0] == 0

    Image.fromarray(np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype=np.uint8)).save(
        tmp_path / "noise.png"
    )
    status, printed, _ = cli(
        "query", model, birds / "test" / "017.Cardinal", tmp_path / "noise.png", "--format", "json"
    )
    *cardinals, noise = json.loads(printed)
    assert status == 0
    assert np.mean([answer["predictions"][0]["class"] == "017.Cardinal" for answer in cardinals]) > 0.85
    assert noise["unknown"]

    figures = json.loads(cli("evaluate", model, birds, "--format", "json")[1])
    assert figures["images"] == 531
    assert figures["seen"] > 85
    assert figures["zero_shot"] > 75
    assert figures["unseen"] > 20
    assert figures["unknown"] < 8
