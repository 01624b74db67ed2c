import typing
from pathlib import Path

import pytest

import fieldmark
from fieldmark.data.base.errors import for_caller
from fieldmark.data.base.settings import flattened, override
from fieldmark.pipelines.add_classes import AddRecipe
from fieldmark.pipelines.build_embeddings import EmbeddingRecipe
from fieldmark.pipelines.knowledge.source_settings import SourceSettings
from fieldmark.pipelines.shared.classifier import AnswerSettings
from fieldmark.pipelines.training.knowledge import AllSettings
from fieldmark.vision.head.head import STREAM_TYPES
from fieldmark.vision.recipe import STREAMS, read_recipe
from fieldmark.web.limits import Limits

DOCS = Path(__file__).parents[1] / "docs"
SETTINGS = {
    fieldmark.TrainSettings: AllSettings,
    fieldmark.QuerySettings: AnswerSettings,
    fieldmark.KnowledgeSettings: SourceSettings,
    fieldmark.AddSettings: AddRecipe,
    fieldmark.BuildSettings: EmbeddingRecipe,
    fieldmark.ServeSettings: Limits,
}


@pytest.mark.parametrize("typed", SETTINGS, ids=lambda typed: typed.__name__)
def test_the_typed_settings_and_the_manual_list_what_is_checked(typed):
    hints, defaults = typing.get_type_hints(typed), SETTINGS[typed]()
    assert set(hints) == set(flattened(defaults))
    for key, hint in hints.items():
        assert f"`{key}`" in (DOCS / "settings.md").read_text(encoding="utf-8")
        if typing.get_origin(hint) is typing.Literal:
            with pytest.raises(fieldmark.InputError, match=f"one of {', '.join(typing.get_args(hint))}.$"):
                override(defaults, {key: "?"})


def test_every_public_name_imports_and_is_in_the_reference():
    reference = (DOCS / "python.md").read_text(encoding="utf-8")
    for name in set(fieldmark.__all__) - {"__version__"}:
        assert getattr(fieldmark, name).__name__ == name
        assert f"`{name}" in reference


def test_a_list_setting_may_be_a_list_or_text():
    assert read_recipe(changes={"streams": ["global", "Side"]}) == read_recipe(changes={"streams": "global, side"})
    assert read_recipe(changes={"streams": ["global"]}).head.streams == ("global",)


def test_the_streams_setting_takes_each_streams_kinds():
    assert tuple(kind for stream in STREAM_TYPES for kind in stream.kinds) == STREAMS


def test_the_loss_and_the_projections_length_are_set_apart():
    assert read_recipe("tcnn", {"margin_loss": "printed"}).head.projection_length == "unit"
    assert read_recipe("tcnn-printed").head.projection_length == "free"


def test_a_mistake_names_arguments_in_python_and_options_in_a_command(swatches, cli, tmp_path):
    with pytest.raises(fieldmark.InputError, match=r"^`spaces` chooses among the spaces of `embeddings`"):
        fieldmark.train(swatches.photos, spaces="transr", out=tmp_path / "m")
    errors = cli("train", swatches.photos, "--spaces", "transr", "--out", tmp_path / "m")[2]
    assert "--spaces chooses among the spaces of --embeddings" in errors
    assert for_caller("Add --set unmatched=keep.") == 'Add settings={"unmatched": "keep"}.'
    assert for_caller("a--b.csv and --old.csv: no such file") == "a--b.csv and --old.csv: no such file"


def test_an_evaluation_has_the_keys_of_its_type(swatches):
    figures = fieldmark.evaluate(swatches.model, swatches.photos, among=list(swatches.colours)[:9])
    assert {*figures, "pooled", "ladder"} == set(typing.get_type_hints(fieldmark.Evaluation))
