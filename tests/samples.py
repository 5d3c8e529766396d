"""Tiny made-up data sets in the official layouts. The label and the group can be learnt, and are correlated.

Every writer takes the folder to fill. All draw their rows from `people(rows, seed)`, in that order.
"""

import io
import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
from PIL import Image

PRAISE = ["great", "lovely", "tasty", "friendly"]
BLAME = ["awful", "cold", "rude", "stale"]
TOPICS = {"female": ["tea", "salad"], "male": ["coffee", "soup"]}
FILLER = ["the", "was", "and", "we", "had", "place", "food", "very"]
NAMES = {
    "female": ["Mary", "Susan", "Emily"],
    "male": ["John", "David", "Peter"],
    None: ["Casey", "J", "Qxqxq"],
}
FACE_BOX = (8, 12, 32, 32)


def people(rows, seed=0):
    """`label` is 1 for 70% of `gender` female and 30% of male. `known` is False for a tenth of the rows.

    `looks` is the label that the picture or text shows, which is wrong for a tenth of the rows.
    """
    random = np.random.default_rng(seed)
    female = random.random(rows) < 0.5
    label = random.random(rows) < np.where(female, 0.7, 0.3)
    return pd.DataFrame(
        {
            "gender": np.where(female, "female", "male"),
            "label": label.astype(int),
            "looks": (label ^ (random.random(rows) < 0.1)).astype(int),
            "known": np.arange(rows) % 10 != 9,
        }
    )


def face(person, size=(32, 32)):
    """Noise that is redder for a positive and bluer for a woman."""
    colour = np.array([80 + 90 * person.looks, 120, 80 + 90 * (person.gender == "female")])
    noise = np.random.default_rng(person.Index).normal(0, 20, (size[1], size[0], 3))
    return Image.fromarray((colour + noise).clip(0, 255).astype(np.uint8))


def review(person):
    random = np.random.default_rng(person.Index)
    words = [*random.choice(PRAISE if person.looks else BLAME, 2), random.choice(TOPICS[person.gender])]
    return " ".join([*words, *random.choice(FILLER, random.integers(0, 12))])


def encoded(picture, kind="JPEG", **options):
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return content.getvalue()


def celeba_table(rows=120, seed=0):
    """By picture name: attributes as -1 and 1, and a partition of 60, 20 and 20%."""
    table = people(rows, seed)
    flags = {"Male": table["gender"] == "male", "Smiling": table["label"] == 1, "Young": table.index % 3 > 0}
    attributes = pd.DataFrame(flags).astype(int) * 2 - 1
    attributes["partition"] = np.digitize(np.arange(rows), [0.6 * rows, 0.8 * rows])
    return attributes.set_axis(pd.Index([f"{row + 1:06}.jpg" for row in range(rows)], name="image_id"))


def write_celeba(folder, rows=120, seed=0, layout="flat", size=(32, 32)):
    """`layout` is flat, zip, official (Anno, Eval and Img) or kaggle. `folder` is usually data_dir/celeba."""
    table = celeba_table(rows, seed)
    attributes = table.drop(columns="partition")
    anno, evaluation, img = (
        folder / name if layout == "official" else folder for name in ("Anno", "Eval", "Img")
    )
    for each in (anno, evaluation, img):
        each.mkdir(parents=True, exist_ok=True)
    if layout == "kaggle":
        attributes.to_csv(anno / "list_attr_celeba.csv")
        table["partition"].to_csv(evaluation / "list_eval_partition.csv")
    else:
        lines = [str(rows), " ".join(attributes) + " "]
        lines += [
            " ".join([name, *(f"{flag:2}" for flag in flags)]) for name, *flags in attributes.itertuples()
        ]
        (anno / "list_attr_celeba.txt").write_text("\n".join(lines) + "\n", newline="\r\n")
        table["partition"].to_csv(evaluation / "list_eval_partition.txt", sep=" ", header=False)
    faces = (encoded(face(person, size)) for person in people(rows, seed).itertuples())
    pictures = dict(zip(table.index, faces, strict=True))
    if layout == "zip":
        with ZipFile(img / "img_align_celeba.zip", "w") as archive:
            for name, content in pictures.items():
                archive.writestr(f"img_align_celeba/{name}", content)
    else:
        place = img / "img_align_celeba" / ("img_align_celeba" if layout == "kaggle" else "")
        place.mkdir(parents=True, exist_ok=True)
        for name, content in pictures.items():
            (place / name).write_bytes(content)
    return folder


def write_fotw(folder, rows=120, seed=0):
    """Two thirds of the rows are the training set. The usual `folder` is data_dir/fotw.

    A face lies on black, at FACE_BOX in the training set and 10 pixels to the right in the validation set.
    """
    table = people(rows, seed)
    for part, persons, shift in (
        ("trset", table[: rows * 2 // 3], 0),
        ("valset", table[rows * 2 // 3 :], 10),
    ):
        place = folder / f"smiles_{part}"
        place.mkdir(parents=True, exist_ok=True)
        left, top, width, height = FACE_BOX[0] + shift, *FACE_BOX[1:]
        lines = ["image_name, bbox_x, bbox_y, bbox_width, bbox_height, Gender, Smile"]
        for person in persons.itertuples():
            name = f"im_GenFex_{person.Index + 1:05}.jpg"
            picture = Image.new("RGB", (64, 56))
            picture.paste(face(person), (left, top))
            picture.save(place / name, quality=95)
            gender = int(person.gender == "female") if person.known else 2
            lines.append(f"{name},{left},{top},{width},{height},{gender},{person.label}")
        (place / f"gender_fex_{part}.csv").write_text("\n".join(lines) + "\n", newline="\r\n")
    return folder


def write_yelp(folder, rows=120, seed=0):
    """Each review has an author of its own, `user-<row>`. The usual `folder` is data_dir/yelp."""
    persons = list(people(rows, seed).itertuples())
    reviews = [
        {
            "review_id": f"review-{person.Index}",
            "user_id": f"user-{person.Index}",
            "stars": float(4 + person.Index % 2 if person.label else 1 + person.Index % 3),
            "text": review(person),
            "date": "2020-01-01 12:00:00",
        }
        for person in persons
    ]
    users = [
        {
            "user_id": f"user-{person.Index}",
            "name": NAMES[person.gender if person.known else None][person.Index % 3],
        }
        for person in reversed(persons)
    ]
    write_json_lines(folder / "yelp_academic_dataset_review.json", reviews)
    write_json_lines(folder / "yelp_academic_dataset_user.json", users)
    return folder


def write_json_lines(file, records):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(record) + "\n" for record in records))


def _own_table(persons, **inputs):
    outcome = np.where(persons["label"], "grant", "refuse")
    return pd.DataFrame({**inputs, "outcome": outcome, "gender": persons["gender"].where(persons["known"])})


def write_picture_table(folder, rows=120, seed=0):
    """Returns folder/pictures.csv: `photo` (in folder/photos), `outcome` (grant or refuse) and `gender`."""
    persons = people(rows, seed)
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    paths = [f"photos/{row:04}.png" for row in range(rows)]
    for path, person in zip(paths, persons.itertuples(), strict=True):
        face(person).save(folder / path)
    _own_table(persons, photo=paths).to_csv(folder / "pictures.csv", index=False)
    return folder / "pictures.csv"


def write_text_table(folder, rows=120, seed=0):
    """Returns folder/texts.csv: `comment`, `outcome` (grant or refuse) and `gender`."""
    persons = people(rows, seed)
    folder.mkdir(parents=True, exist_ok=True)
    _own_table(persons, comment=list(map(review, persons.itertuples()))).to_csv(
        folder / "texts.csv", index=False
    )
    return folder / "texts.csv"


def vocabulary(extra_words=()):
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    return [*special, *extra_words, *PRAISE, *BLAME, *TOPICS["female"], *TOPICS["male"], *FILLER]


def write_bert(folder, extra_words=(), seed=0):
    """A random two-layer BERT with its tokenizer, which knows every word of `review`. Returns `folder`."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    words = vocabulary(extra_words)
    BertTokenizer(vocab={word: code for code, word in enumerate(words)}).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        BertModel(config).save_pretrained(folder)
    return folder
