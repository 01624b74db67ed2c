from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fieldmark import InputError
from fieldmark.data.photos.boxes import Region
from fieldmark.data.photos.decoding import load_photo, upright_size
from fieldmark.data.photos.samples import table_sightings


def test_a_picture_s_sides_are_not_facts_about_its_subject(write):
    (sighting,) = table_sightings(write("t.csv", "path,width,height,xmin,ymin,xmax,ymax,month\na.jpg,9,9,1,1,5,5,May"))
    assert sighting.cells == {"month": "May"}


@pytest.mark.parametrize(
    "table",
    [
        "path,xmin,ymin,xmax,ymax\na.jpg,20,10,60,40",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,bird,20,10,60,40",
        "Detections\n\nImage;Y2;X2;Y1;X1;conf\na.jpg;40,0;60,0;10,0;20,0;0,9",
        "file,width,height,bbox_x,bbox_y,bbox_width,bbox_height\na.jpg,200,100,20,10,40,30",
        'path,bbox\na.jpg,"[20, 10, 40, 30]"',
        "path,x_center,y_center,w,h\na.jpg,0.2,0.25,0.2,0.3",
        "path,left,top,right,bottom\na.jpg,0.1,0.1,0.3,0.4",
    ],
)
def test_boxes_as_detectors_write_them(write, tmp_path, table):
    (region,) = (found.region for found in table_sightings(write("t.csv", table)))
    assert (region.photo, region.shares(200, 100)) == (tmp_path / "a.jpg", pytest.approx((0.1, 0.1, 0.3, 0.4)))


@pytest.mark.parametrize(
    "table", ["path\na.jpg", "path,x,y,w,h\na.jpg,,,,", "path,bbox\na.jpg,", "path,width,height\na.jpg,9,9"]
)
def test_a_row_with_no_box_is_the_whole_photo(write, tmp_path, table):
    assert [found[:2] for found in table_sightings(write("t.csv", table))] == [(tmp_path / "a.jpg", None)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("path,x,y,w,h\na.jpg,1,2,,4", "t.csv:2: a box takes four numbers"),
        ("path,x1,y1,x2,y2\na.jpg,9,2,3,4", "t.csv:2: the box .* has no area"),
        ("path,xmin,ymin\na.jpg,1,2", "no whole box"),
    ],
)
def test_bad_boxes(write, table, message):
    with pytest.raises(InputError, match=message):
        table_sightings(write("t.csv", table))


@given(st.lists(st.sampled_from([*',,,;\n"-[] ', "1", "0.5", "30", "1e9", "nan", "a.jpg"]), max_size=25))
def test_any_rows_give_sound_boxes_or_a_message(tmp_path_factory, parts):
    path = tmp_path_factory.getbasetemp() / "boxes.csv"
    path.write_text("path,x,y,w,h\n" + "".join(parts))
    with suppress(InputError):
        boxes = [found.region.box for found in table_sightings(path) if isinstance(found.region, Region)]
        assert all(left < right and top < bottom for left, top, right, bottom in boxes)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize(("tag", "turn"), [(1, 0), (3, 180), (6, 90), (8, 270)])
def test_a_box_is_in_the_upright_photo(tmp_path, kind, tag, turn):
    upright, exif = Image.new("RGB", (800, 480)), Image.Exif()
    upright.paste("white", (80, 48, 240, 160))
    exif[0x0112] = tag
    upright.rotate(turn, expand=True).save(tmp_path / "a", kind, exif=exif)
    assert upright_size(tmp_path / "a") == (800, 480)
    assert load_photo(Region(tmp_path / "a", (80, 48, 240, 160)), size=16).mean() > 245
    assert np.mean(load_photo(Region(tmp_path / "a", (80, 48, 400, 160)), size=16)) == pytest.approx(128, abs=6)


def test_a_box_is_cut_to_the_photo_or_else_refused(tmp_path):
    Image.new("L", (40, 20), 200).save(tmp_path / "a.png")
    assert load_photo(Region(tmp_path / "a.png", (30, -5, 99, 99)), size=4).min() == 200
    with pytest.raises(InputError, match="is 40 by 20 when upright"):
        load_photo(Region(tmp_path / "a.png", (0, 25, 10, 35)), size=4)
