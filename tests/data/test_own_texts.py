import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairexp.data.texts.own import Texts, notes_on_texts, read_texts
from fairexp.data.tweets import Tweets
from fairexp.errors import FairexpError, FairexpWarning
from fairexp.tables.new_rows import Reading
from fairexp.tables.rows import DataContext
from tests import samples

ROWS = 40
OPTIONS = {"column": "comment", "target": "outcome", "positive": "grant", "sensitive": "gender"}


@pytest.fixture
def context(tmp_path):
    return DataContext(tmp_path, tmp_path / "cache", tokenizer=str(samples.write_bert(tmp_path / "bert")))


@pytest.fixture
def table(tmp_path):
    return samples.write_text_table(tmp_path, ROWS)


def ids_of(*batches):
    return [
        ids[mask == 1].tolist()
        for batch in batches
        for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]


def expected_ids(texts, most=512):
    words = samples.vocabulary()
    return [[words.index(word) for word in ["[CLS]", *text.split()[: most - 2], "[SEP]"]] for text in texts]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_table_of_texts(context, table, suffix):
    rows = pd.read_csv(table)
    file = table.with_suffix(suffix)
    {".csv": rows.to_csv, ".parquet": rows.to_parquet, ".xlsx": rows.to_excel}[suffix](file, index=False)
    data = Texts(context, file, **OPTIONS)
    assert ids_of(data.inputs(np.arange(ROWS))) == expected_ids(rows["comment"])
    assert data.rows.labels.codes.tolist() == samples.people(ROWS)["label"].tolist()
    assert {name: len(ids) for name, ids in data.rows.splits.items()} == {"train": 24, "val": 8, "test": 8}


def test_prose_is_not_read_as_numbers_or_as_missing(context, table):
    texts = ["007", "N/A", 'He said, "no";\nthen left', "1,5"] * 10
    pd.read_csv(table).assign(comment=texts).rename(columns={"comment": "Free text"}).to_csv(
        table, index=False
    )
    assert next(Texts(context, table, **OPTIONS | {"column": "free_text"}).texts()) == texts


def test_a_data_set_keeps_its_splits_and_class_names(tmp_path, context, table):
    import datasets

    rows = pd.read_csv(table).assign(outcome=samples.people(ROWS)["label"])
    rows.loc[36:, "outcome"] = -1  # as a benchmark hides its test labels
    whole = datasets.Dataset.from_pandas(rows).cast_column(
        "outcome", datasets.ClassLabel(names=["refuse", "grant"])
    )
    parts = {"train": range(30), "validation": range(30, 36), "test": range(36, 40)}
    datasets.DatasetDict({name: whole.select(part) for name, part in parts.items()}).save_to_disk(
        tmp_path / "set"
    )
    data = Texts(context, tmp_path / "set", **OPTIONS)
    assert data.rows.labels.codes.tolist() == rows["outcome"][:36].tolist()
    assert data.rows.splits["val"].tolist() == [*range(30, 36)]
    assert sorted([*data.rows.splits["train"], *data.rows.splits["test"]]) == [*range(30)]
    assert ids_of(data.inputs(np.arange(36))) == expected_ids(rows["comment"][:36])


def test_a_folder_that_is_no_data_set_is_explained(tmp_path, context):
    (tmp_path / "empty").mkdir()
    with pytest.raises(FairexpError, match=r"(?s)empty .*data\.path.*data\.subset"):
        Texts(context, tmp_path / "empty", **OPTIONS).load()


def test_prediction_needs_only_the_reader_and_keeps_every_row(tmp_path, context, table):
    Texts(context, table, max_length=8, **OPTIONS).save_reader(tmp_path / "reader")
    shutil.rmtree(context.tokenizer)
    rows = pd.read_csv(table)[::-1][["gender", "comment"]]
    rows.iloc[3, 1] = ""
    rows.to_csv(table, index=False)
    frame, batches = read_texts(tmp_path / "reader", table, Reading())
    with pytest.warns(FairexpWarning, match="1 rows have no text"):
        notes = notes_on_texts(tmp_path / "reader", frame)
    assert notes[3] == "comment: blank, scored as an empty text" and (notes != "").sum() == 1
    assert frame["comment"].fillna("").tolist() == rows["comment"].tolist()
    assert ids_of(*batches) == expected_ids(rows["comment"], most=8)


def test_a_new_process_finds_the_cache_and_imports_only_what_it_needs(tmp_path, context):
    from fairexp.data.celeba import CelebA

    samples.write_celeba(tmp_path / "celeba", 10)
    CelebA(replace(context, tokenizer=None), image_size=32).load()
    before = {file: file.stat().st_mtime_ns for file in context.cache_dir.rglob("*")}
    script = (
        "import sys, pathlib; from fairexp.data import base, celeba, fotw, images, texts, yelp;"
        "top = pathlib.Path(sys.argv[1]);"
        "celeba.CelebA(base.DataContext(top, top / 'cache'), image_size=32).load();"
        "print({'datasets', 'nomquamgender', 'transformers.modeling_utils'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "set()"
    assert {file: file.stat().st_mtime_ns for file in context.cache_dir.rglob("*")} == before


def test_the_tweets_keep_rows_of_unknown_dialect_and_say_that_it_is_model_labelled(tmp_path, context, table):
    with pytest.raises(FairexpError, match=r"tweets\.csv.*data_dir.*data\.path"):
        Tweets(context).check()
    rows = pd.DataFrame({"text": pd.read_csv(table)["comment"], "abusive": np.arange(ROWS) % 2})
    (tmp_path / "tweets").mkdir()
    rows.assign(dialect=np.resize(["aae", "white", "aae", None, "white"], ROWS)).to_csv(
        tmp_path / "tweets/tweets.csv.gz", index=False
    )
    tweets = Tweets(context)
    assert (
        tweets.rows.groups.names == ("aae", "white") and (tweets.rows.groups.codes == -1).sum() == ROWS // 5
    )
    assert tweets.rows.labels.codes.tolist() == rows["abusive"].tolist()
    assert "model-labelled" in " ".join(tweets.describe())
