import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairexp.data.texts import json_lines
from fairexp.data.texts.gender import infer_gender
from fairexp.data.yelp import Yelp
from fairexp.errors import FairexpError
from fairexp.tables.rows import DataContext
from tests import samples

ROWS = 60
REVIEWS = "yelp_academic_dataset_review.json"


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return samples.write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def context(tmp_path, bert):
    samples.write_yelp(tmp_path / "yelp", ROWS)
    return DataContext(tmp_path, tmp_path / "cache", tokenizer=str(bert))


def words_of(inputs, vocabulary=None):
    words = vocabulary or samples.vocabulary()
    rows = zip(inputs["input_ids"], inputs["attention_mask"], strict=True)
    return [" ".join(words[code] for code in ids[mask == 1][1:-1]) for ids, mask in rows]


def token_files(context):
    return {file: file.stat().st_mtime_ns for file in context.cache_dir.rglob("ids.int32")}


def test_reviews_are_joined_to_their_authors_across_chunks(context, monkeypatch):
    monkeypatch.setattr(json_lines, "ROWS_AT_ONCE", 7)
    data, people = Yelp(context), samples.people(ROWS)
    assert data.rows.labels.codes.tolist() == people["label"].tolist()
    expected = [person.gender if person.known else None for person in people.itertuples()]
    assert data.rows.groups.values().tolist() == expected
    assert words_of(data.inputs(np.arange(ROWS))) == list(map(samples.review, people.itertuples()))
    assert {name: len(ids) for name, ids in data.rows.splits.items()} == {"train": 54, "val": 3, "test": 3}


def test_a_batch_is_as_long_as_its_longest_row(context):
    data = Yelp(context)
    lengths = np.array(
        [len(samples.review(person).split()) + 2 for person in samples.people(ROWS).itertuples()]
    )
    assert data.lengths.tolist() == lengths.tolist()
    short = np.argsort(lengths)[:20]
    inputs = pickle.loads(pickle.dumps(data)).inputs(short)
    assert inputs["input_ids"].shape == (20, lengths[short].max())
    assert lengths[short].max() < lengths.max()
    assert Yelp(context, max_length=6).lengths.tolist() == lengths.clip(max=6).tolist()


def test_the_most_prolific_authors_are_kept(context):
    authors = [3, 5, 7, 5, 3, 5, 1, 1] * 3
    reviews = [{"user_id": f"user-{who}", "stars": who % 5 + 1, "text": "food " * who} for who in authors]
    samples.write_json_lines(context.data_dir / "yelp" / REVIEWS, reviews)
    # Authors 1 and 3 tie for second place.
    assert (Yelp(context, users=2, test=0.2).lengths - 2).tolist() == [5, 5, 5, 1, 1] * 3
    assert len(Yelp(context, users=None).lengths) == len(authors)


def test_an_uncertain_name_is_unknown():
    names = ["MARY", " John ", "José", "Mary Ann", "Casey", "J", "J.", "John & Mary", "Qxqxq", "", None]
    assert infer_gender(pd.Series(names)).fillna("?").tolist() == [
        "female",
        "male",
        "male",
        "female",
        *"?" * 7,
    ]


def test_a_table_by_id_needs_no_user_file(tmp_path, context):
    (tmp_path / "yelp" / "yelp_academic_dataset_user.json").unlink()
    table = tmp_path / "gender.csv"
    table.write_text(
        "Our survey\nUser ID;Gender\nuser-2;woman\nuser-0;non-binary\n\nuser-1;unknown\nuser-3;man\n"
    )
    values = Yelp(context, gender_path=table).rows.groups.values()
    assert values[:5].tolist() == ["non-binary", None, "woman", "man", None]


def test_a_table_by_name_replaces_the_inference(tmp_path, context):
    table = tmp_path / "gender.csv"
    table.write_text("name,gender\ncasey,f\nJOHN,m\n")
    data = Yelp(context, gender_path=table)
    users = pd.read_json(tmp_path / "yelp" / "yelp_academic_dataset_user.json", lines=True)[::-1]
    assert data.rows.groups.values().tolist() == [{"Casey": "f", "John": "m"}.get(n) for n in users["name"]]
    assert data.fingerprint() != Yelp(context).fingerprint()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,sex\nMary,f\n", "gender.*user_id.*'name', 'sex'"),
        ("name,gender\nMary,f\nmary,m\n", "gender.csv .*'mary'"),
        ("user_id,gender\nnobody,f\n", r"\b0 .*\b60 .*data\.gender_path"),
    ],
)
def test_a_gender_table_that_cannot_serve(tmp_path, context, content, message):
    (tmp_path / "gender.csv").write_text(content)
    with pytest.raises(FairexpError, match=message):
        Yelp(context, gender_path=tmp_path / "gender.csv").load()


def test_the_cache_hits_until_the_tokenizer_or_the_file_changes(tmp_path, context):
    context = replace(context, tokenizer=str(samples.write_bert(tmp_path / "bert")))
    first = Yelp(context)
    expected, written = words_of(first.inputs(np.arange(ROWS))), token_files(context)
    moved = Yelp(replace(context, seed=1), shutil.copytree(tmp_path / "yelp", tmp_path / "moved [1]"))
    moved.load()
    assert token_files(context) == written and moved.fingerprint() == first.fingerprint()
    samples.write_bert(tmp_path / "bert", extra_words=["new"])
    assert words_of(Yelp(context).inputs(np.arange(ROWS)), samples.vocabulary(["new"])) == expected
    before = first.fingerprint()
    file = tmp_path / "yelp" / REVIEWS
    file.write_text(file.read_text().replace("tasty", "stale"))
    assert Yelp(context).fingerprint() != before
    assert "tasty" not in " ".join(
        words_of(Yelp(context).inputs(np.arange(ROWS)), samples.vocabulary(["new"]))
    )


def test_a_folder_whose_name_looks_like_a_pattern(tmp_path, context):
    assert len(Yelp(context, samples.write_yelp(tmp_path / "yelp [2]", 30)).lengths) == 30


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "<!DOCTYPE html><p>Sign in", "is a web page"),
        (lambda text: text[:-30], "is cut short"),
        (lambda text: "", "is empty"),
        (lambda text: text.replace('"stars"', '"label"'), ".*'stars'.*'label'"),
        (lambda text: text.replace('"stars": 5.0', '"stars": null'), ".*stars.* 1 .* 5"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_cached(context, damage, message):
    file = context.data_dir / "yelp" / REVIEWS
    file.write_text(damage(file.read_text()))
    with pytest.raises(FairexpError, match=f"{REVIEWS} {message}"):
        Yelp(context).load()
    assert not list(context.cache_dir.rglob("*.parquet"))


def test_missing_data_says_where_to_get_it_and_put_it(tmp_path, context):
    with pytest.raises(FairexpError, match=r"not in .*elsewhere.*business\.yelp\.com"):
        Yelp(context, tmp_path / "elsewhere").check()


def test_a_length_past_the_encoder_is_refused(context):
    with pytest.raises(FairexpError, match=r"data\.max_length=512"):
        Yelp(context, max_length=513).load()


def test_a_model_folder_without_its_tokenizer_is_refused(tmp_path, context, bert):
    shutil.copytree(bert, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises(FairexpError, match="tokenizer"):
        Yelp(replace(context, tokenizer=str(tmp_path / "bare"))).load()
