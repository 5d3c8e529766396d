from dataclasses import replace

import numpy as np
import pytest

from fairexp.data.fotw import FacesOfTheWorld
from fairexp.errors import FairexpError
from fairexp.metrics.groups import UNKNOWN
from fairexp.tables.rows import DataContext
from tests import samples

ROWS = 60


@pytest.fixture
def context(tmp_path):
    samples.write_fotw(tmp_path / "fotw", ROWS)
    return DataContext(tmp_path, tmp_path / "cache")


def edit_first_row(context, row):
    file = context.data_dir / "fotw" / "smiles_trset" / "gender_fex_trset.csv"
    header, _, *rest = file.read_text().splitlines()
    file.write_text("\n".join([header, f"im_GenFex_00001.jpg,{row}", *rest]))


def test_gender_2_is_unknown_and_keeps_its_label(context):
    rows, people = FacesOfTheWorld(context, image_size=32).rows, samples.people(ROWS)
    assert people["label"][~people["known"]].any()
    assert rows.labels.codes.tolist() == people["label"].tolist()
    assert (rows.groups.codes == UNKNOWN).tolist() == (~people["known"]).tolist()
    assert rows.groups.values()[people["known"]].tolist() == people["gender"][people["known"]].tolist()


def test_the_official_validation_set_never_steers_training(context):
    first, second = (
        FacesOfTheWorld(replace(context, seed=seed), image_size=32).rows.splits for seed in (0, 1)
    )
    assert first["test"].tolist() == second["test"].tolist() == [*range(40, 60)]
    assert sorted([*first["train"], *first["val"]]) == [*range(40)]
    assert len(first["val"]) == 4 and first["val"].tolist() != second["val"].tolist()


def test_each_split_is_cropped_to_its_own_boxes(context):
    pixels = FacesOfTheWorld(context, image_size=32).inputs(np.arange(ROWS)).permute(0, 2, 3, 1).numpy()
    faces = np.stack([samples.face(person) for person in samples.people(ROWS).itertuples()])
    # JPEG blurs colour but keeps the noise in brightness, which a shift of one pixel would scramble.
    brightness = [0.299, 0.587, 0.114]
    assert np.abs(pixels @ brightness - faces @ brightness).mean(axis=(1, 2)).max() < 3


def test_a_row_without_a_box_uses_the_whole_picture(context):
    before = FacesOfTheWorld(context, image_size=32)
    assert before.inputs(np.array([0]))[0, :, 0, 0].max() > 50
    edit_first_row(context, ",,,,0,1")
    data = FacesOfTheWorld(context, image_size=32)
    assert data.inputs(np.array([0]))[0, :, 0, 0].max() < 10
    assert any(line.startswith("1 ") and "box" in line for line in data.describe())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("8,12,32,32,3,1", r"trset\.csv .*Gender.* '1'"),
        ("8,12,32,32,0,", r"trset\.csv .*Smile.* '1'"),
        ("500,12,32,32,0,1", r"\(500, 12, 32, 32\).*im_GenFex_00001\.jpg"),
    ],
)
def test_a_bad_row_is_named(context, row, message):
    edit_first_row(context, row)
    with pytest.raises(FairexpError, match=message):
        FacesOfTheWorld(context, image_size=32).load()


def test_labels_without_pictures_are_refused_at_once(context):
    for picture in context.data_dir.glob("fotw/smiles_valset/*.jpg"):
        picture.unlink()
    with pytest.raises(FairexpError, match=r"pictures .*smiles_valset\b.*chalearnlap"):
        FacesOfTheWorld(context).check()
