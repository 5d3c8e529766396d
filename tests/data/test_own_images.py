import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fairexp.data.images.framing import Framing
from fairexp.data.images.own import Images, read_pictures
from fairexp.errors import FairexpError, FairexpWarning
from fairexp.tables.new_rows import Reading
from fairexp.tables.rows import DataContext
from tests import samples

ROWS = 40
ALL = np.arange(ROWS)
OPTIONS = {
    "column": "photo",
    "target": "outcome",
    "positive": "grant",
    "sensitive": "gender",
    "image_size": 32,
}


@pytest.fixture
def context(tmp_path):
    return DataContext(tmp_path, tmp_path / "cache")


@pytest.fixture
def table(tmp_path):
    return samples.write_picture_table(tmp_path / "own", ROWS)


def faces():
    pixels = np.stack([samples.face(person) for person in samples.people(ROWS).itertuples()])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def test_rows_stay_paired_when_some_are_left_out(context, table):
    rows = pd.read_csv(table)
    rows.loc[2, "outcome"] = rows.loc[5, "photo"] = None
    rows.to_csv(table, index=False)
    data, kept = Images(context, table, **OPTIONS), np.delete(ALL, [2, 5])
    people = samples.people(ROWS).iloc[kept]
    assert torch.equal(data.inputs(np.arange(len(kept))), faces()[kept])
    assert data.rows.labels.codes.tolist() == people["label"].tolist()
    assert data.rows.groups.values().tolist() == [p.gender if p.known else None for p in people.itertuples()]
    assert sum("left out" in line for line in data.describe()) == 2


def test_a_table_saved_on_windows_gives_the_same_data(tmp_path, context, table):
    rows = pd.read_csv(table).rename(columns=str.upper)
    rows["PHOTO"] = rows["PHOTO"].str.replace("/", "\\").str.upper()
    other = tmp_path / "export.csv"
    other.write_text("Applicants\n\n" + rows.to_csv(sep=";", index=False), encoding="utf-16", newline="\r\n")
    moved = Images(context, other, pictures_path=table.parent, **OPTIONS)
    assert moved.fingerprint() == Images(context, table, **OPTIONS).fingerprint()


def test_a_datasets_folder_of_pictures_follows_its_files(context, table):
    pd.read_csv(table).rename(columns={"photo": "file_name"}).to_csv(
        table.parent / "metadata.csv", index=False
    )
    expected = Images(context, table, **OPTIONS).fingerprint()
    table.unlink()
    options = OPTIONS | {"column": "image"}
    assert Images(context, table.parent, **options).fingerprint() == expected
    Image.new("RGB", (32, 32), "white").save(table.parent / "photos" / "0003.png")
    assert Images(context, table.parent, **options).inputs(ALL)[3].min() == 255


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": None}, r"data\.path:"),
        ({"path": "absent/pictures.csv"}, r"absent.pictures\.csv.*data\.path"),
        ({"column": None}, r"data\.column.*'photo', 'outcome', 'gender'"),
        ({"column": "gender"}, "'gender'.*inputs"),
        ({"positive": None}, "'grant', 'refuse'"),
        ({"test": 0}, r" test .*data\.test"),
        ({"image_size": 5000}, r"data\.image_size.* 8 .*1024.*5000"),
    ],
)
def test_a_bad_option_is_explained(context, table, options, message):
    with pytest.raises(FairexpError, match=message):
        Images(context, **{"path": table} | OPTIONS | options).load()


def test_missing_pictures_are_counted_and_named(context, table):
    (table.parent / "photos" / "0007.png").unlink()
    with pytest.raises(FairexpError, match=r"1 of the pictures .*'photos/0007\.png'"):
        Images(context, table, **OPTIONS).load()


def test_validation_rows_are_set_aside_when_the_job_needs_them(tmp_path, context, table):
    plain = Images(context, table, val=0, **OPTIONS).rows.splits
    needy = Images(DataContext(tmp_path, context.cache_dir, needs_validation=True), table, val=0, **OPTIONS)
    assert "val" not in plain and len(needy.rows.splits["val"]) == 8
    assert needy.rows.splits["test"].tolist() == plain["test"].tolist()


def test_prediction_sees_what_training_saw(tmp_path, context, table):
    data = Images(context, table, **OPTIONS | {"image_size": 20, "crop": 0.8})
    data.save_reader(tmp_path / "reader")
    expected = data.inputs(ALL)
    (table.parent / "photos" / "._0001.png").write_bytes(b"resource fork")
    with pytest.warns(FairexpWarning, match=r"1 files .*pictures\.csv"):
        frame, batches = read_pictures(tmp_path / "reader", table.parent, Reading())
    assert frame.to_dict("list") == {"file": [f"photos/{row:04}.png" for row in ALL]}
    assert torch.equal(torch.cat(list(batches)), expected)
    pd.read_csv(table)[::-1][["photo"]].to_csv(table, index=False)
    frame, batches = read_pictures(tmp_path / "reader", table, Reading())
    assert frame["photo"][0] == "photos/0039.png"
    assert torch.equal(torch.cat(list(batches)), expected.flip(0))
    _, batches = read_pictures(tmp_path / "reader", table.parent / "photos" / "0004.png", Reading())
    assert torch.equal(next(batches), expected[4:5])


def test_a_photo_is_turned_upright():
    upright = samples.face(next(samples.people(1).itertuples()))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    content = samples.encoded(upright.rotate(90), "PNG", exif=exif)
    assert np.array_equal(Framing(32, 1).pixels("photo", content), upright)


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "expected"),
    [
        ("L", 100, "PNG", [100] * 3),
        ("I;16", 100 * 257, "PNG", [100] * 3),
        ("RGBA", (9, 9, 9, 0), "PNG", [255] * 3),
        ("CMYK", (0, 255, 255, 0), "TIFF", [255, 0, 0]),
    ],
)
def test_every_colour_mode_becomes_rgb(mode, colour, kind, expected):
    pixels = Framing(8, 1).pixels("photo", samples.encoded(Image.new(mode, (30, 11), colour), kind))
    assert pixels.shape == (8, 8, 3) and (pixels == expected).all()
