import pytest

from fieldmark import InputError
from fieldmark.data.demo.synthetic_guide import write_guide


def test_another_seed_redraws_the_guide_but_never_over_an_edit(tmp_path):
    first = write_guide(tmp_path).mystery_photo.read_bytes()
    guide = write_guide(tmp_path, seed=1)
    second = guide.mystery_photo.read_bytes()
    assert second != first

    guide.attributes.write_text("class,crest\nMy bird,yes\n")
    with pytest.raises(InputError, match=r"attributes\.csv: changed since"):
        write_guide(tmp_path)
    assert (guide.attributes.read_text(), guide.mystery_photo.read_bytes()) == ("class,crest\nMy bird,yes\n", second)
