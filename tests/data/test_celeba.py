import io
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from fairexp.data.celeba import CelebA
from fairexp.data.order import BatchPlan
from fairexp.errors import FairexpError, FairexpWarning
from fairexp.tables.rows import DataContext
from tests import samples

ROWS = 40
ALL = np.arange(ROWS)


@pytest.fixture
def context(tmp_path):
    return DataContext(tmp_path, tmp_path / "cache")


@pytest.fixture
def folder(tmp_path):
    return samples.write_celeba(tmp_path / "celeba", ROWS)


def jpegs():
    return [samples.encoded(samples.face(person)) for person in samples.people(ROWS).itertuples()]


def decoded_files(context):
    return sorted(context.cache_dir.rglob("pixels.uint8"))


def assert_is_the_sample(data):
    people = samples.people(ROWS)
    assert data.rows.labels.codes.tolist() == people["label"].tolist()
    assert data.rows.groups.values().tolist() == people["gender"].tolist()
    splits = {name: ids.tolist() for name, ids in data.rows.splits.items()}
    assert splits == {"train": [*range(24)], "val": [*range(24, 32)], "test": [*range(32, 40)]}
    expected = torch.stack([transforms.PILToTensor()(Image.open(io.BytesIO(each))) for each in jpegs()])
    assert torch.equal(data.inputs(ALL), expected)


@pytest.mark.parametrize("layout", ["flat", "zip", "official", "kaggle"])
def test_every_layout_gives_the_same_data(tmp_path, context, folder, layout):
    data = CelebA(context, samples.write_celeba(tmp_path / "other", ROWS, layout=layout), image_size=32)
    assert_is_the_sample(data)
    assert data.fingerprint() == CelebA(context, image_size=32).fingerprint()


def test_path_may_name_the_zip_of_pictures_or_of_everything(tmp_path, context):
    pictures = samples.write_celeba(tmp_path / "a", ROWS, layout="zip") / "img_align_celeba.zip"
    assert_is_the_sample(CelebA(context, pictures, image_size=32))
    kaggle = samples.write_celeba(tmp_path / "b", ROWS, layout="kaggle")
    archive = shutil.make_archive(str(tmp_path / "celeba" / "archive"), "zip", kaggle)
    assert_is_the_sample(CelebA(context, archive, image_size=32))
    assert_is_the_sample(CelebA(context, image_size=32))


@pytest.mark.parametrize("form", ["saved", "parquet"])
def test_a_local_copy_of_the_hub_data_set(tmp_path, context, form):
    import datasets

    table = samples.celeba_table(ROWS)
    columns = {name: (table[name] == 1).tolist() for name in ("Male", "Smiling")}
    whole = datasets.Dataset.from_dict(
        columns | {"image": [{"bytes": each, "path": None} for each in jpegs()]}
    )
    whole = whole.cast_column("image", datasets.Image())
    parts = {"test": range(32, 40), "train": range(24), "valid": range(24, 32)}
    splits = datasets.DatasetDict({name: whole.select(rows) for name, rows in parts.items()})
    if form == "saved":
        splits.save_to_disk(tmp_path / "celeba")
    else:
        for name, split in splits.items():
            split.to_parquet(tmp_path / "celeba" / "data" / f"{name}-00000-of-00001.parquet")
    assert_is_the_sample(CelebA(context, image_size=32))


def test_full_size_faces_are_framed_as_torchvision_frames_them(tmp_path, context):
    folder = samples.write_celeba(tmp_path / "celeba", 10, size=(178, 218))
    paper = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), transforms.PILToTensor()])
    expected = paper(Image.open(folder / "img_align_celeba" / "000004.jpg"))
    assert (CelebA(context).inputs(np.array([3]))[0].int() - expected).abs().max() <= 1


def test_any_attribute_is_the_target_or_a_group(context, folder):
    rows = CelebA(context, target="male", sensitive=["young", "Smiling"], image_size=32).rows
    table = samples.celeba_table(ROWS)
    assert rows.labels.codes.tolist() == (table["Male"] == 1).tolist()
    chosen = rows.groups.values() == "not Young & Smiling"
    assert chosen.tolist() == ((table["Young"] == -1) & (table["Smiling"] == 1)).tolist()
    with pytest.raises(FairexpError, match="Did you mean 'Smiling'"):
        CelebA(context, target="Smilng").load()


def test_a_subset_without_held_out_rows_gets_some(context, folder):
    (folder / "list_eval_partition.txt").write_text("".join(f"{row + 1:06}.jpg 0\n" for row in ALL))
    data = CelebA(context, image_size=32)
    assert {name: len(ids) for name, ids in data.rows.splits.items()} == {"train": 32, "val": 4, "test": 4}
    assert any("no test rows" in line for line in data.describe())


def test_the_cache_hits_until_the_size_or_a_picture_changes(context, folder):
    first = CelebA(context, image_size=32)
    first.load()
    (file,) = decoded_files(context)
    written = file.stat().st_mtime_ns
    CelebA(replace(context, seed=1), target="Young", image_size=32).load()
    assert decoded_files(context) == [file] and file.stat().st_mtime_ns == written
    assert CelebA(context, image_size=16).inputs(ALL).shape == (ROWS, 3, 16, 16)
    Image.new("RGB", (32, 32), "white").save(folder / "img_align_celeba" / "000002.jpg")
    changed = CelebA(context, image_size=32)
    assert changed.inputs(ALL)[1].min() == 255
    assert changed.fingerprint() != first.fingerprint()


def test_the_fingerprint_covers_the_labels(context, folder):
    before = CelebA(context).fingerprint()
    file = folder / "list_attr_celeba.txt"
    file.write_text(file.read_text().replace("Male Smiling", "Smiling Male"))
    assert CelebA(context).fingerprint() != before


def test_jobs_that_start_together_share_one_cache(context, folder):
    with ThreadPoolExecutor(3) as pool:
        batches = list(pool.map(lambda _: CelebA(context, image_size=32).inputs(ALL), range(3)))
    assert all(torch.equal(batch, batches[0]) for batch in batches)
    assert len(decoded_files(context)) == 1


def test_a_worker_gets_the_module_without_its_pixels(context, folder):
    data = CelebA(context, image_size=64)
    expected = data.batch(ALL).inputs
    sent = pickle.dumps(data)
    assert len(sent) < expected.numel() / 10
    assert torch.equal(pickle.loads(sent).batch(ALL).inputs, expected)


def test_loader_workers_give_the_same_batches(context, folder):
    data = CelebA(context, image_size=32)
    data.plan = BatchPlan(batch_size=16, workers=1)
    assert torch.equal(torch.cat([batch.inputs for batch in data.predict_dataloader()]), data.inputs(ALL))


def test_missing_data_says_where_to_get_it_and_put_it(tmp_path, context):
    with pytest.raises(FairexpError, match=r"mmlab\.ie\.cuhk\.edu\.hk") as raised:
        CelebA(context).check()
    assert str(tmp_path / "celeba") in str(raised.value)


@pytest.mark.parametrize("name", ["list_attr_celeba.txt", "list_eval_partition.txt", "img_align_celeba.zip"])
@pytest.mark.parametrize("damage", ["web page", "cut short", "empty"])
def test_a_bad_download_is_named(tmp_path, context, name, damage):
    file = samples.write_celeba(tmp_path / "celeba", ROWS, layout="zip") / name
    contents = {
        "web page": b"<!DOCTYPE html><p>Quota exceeded",
        "cut short": file.read_bytes()[:-6],
        "empty": b"",
    }
    file.write_bytes(contents[damage])
    with pytest.raises(FairexpError, match=rf"(?s){name}.*again"):
        CelebA(context, image_size=32).load()


def test_a_list_that_lost_whole_lines_warns(context, folder):
    file = folder / "list_attr_celeba.txt"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-2]))
    with pytest.warns(FairexpWarning, match=r"list_attr_celeba\.txt .*\b40\b.*\b38\b"):
        CelebA(context, image_size=32).load()


def test_a_truncated_picture_is_named_and_nothing_is_cached(context, folder):
    file = folder / "img_align_celeba" / "000037.jpg"
    whole = file.read_bytes()
    file.write_bytes(whole[:-60])
    with pytest.raises(FairexpError, match=r"000037\.jpg is cut short"):
        CelebA(context, image_size=32).load()
    assert not decoded_files(context)
    file.write_bytes(whole)
    assert_is_the_sample(CelebA(context, image_size=32))


def test_a_cache_that_cannot_fit_is_refused_before_decoding(context, folder, monkeypatch):
    usage = shutil.disk_usage(folder)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(FairexpError, match=r"GB.*output_dir.*data\.image_size"):
        CelebA(context).load()
