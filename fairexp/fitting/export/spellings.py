"""Find a text among known ones in an ONNX graph, whatever its spacing and, as far as is usual, its letter case.

ONNX can change letter case only with a locale, which a server may lack, and runtimes trim text differently. All
split a text into words alike. So each word's spellings share a code, and a text is the sum of its words' codes,
each times a factor for its place.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from fairexp.fitting.export.graph import Graph
from fairexp.tables.cells import level_key
from fairexp.tables.columns import loose_key

NO_BREAK_SPACE = "\u00a0"
# A sum of this many products of two such numbers is exact even in a float.
MOST_WORDS, LARGEST_CODE = 64, 2**23
SHORT_WORD = 4


def places_among(graph: Graph, texts: str, width: int, known: Sequence[str], others: Iterable[str]) -> str:
    """Each cell's place among `known`, which are loose keys, or one past them. `others` are their own spellings."""
    forms = {words: place for place, key in enumerate(known) for words in _forms(key)}
    random, words = np.random.default_rng(0), sorted({word for form in forms for word in form})
    *drawn, unknown = (1 + random.choice(LARGEST_CODE, len(words) + 1, replace=False)).tolist()
    codes, factors = (
        dict(zip(words, drawn, strict=True)),
        1 + random.choice(LARGEST_CODE, MOST_WORDS, replace=False),
    )
    spelt = {spelling: code for word, code in codes.items() for spelling in _spellings(word)}
    own = {word: NO_BREAK_SPACE.join(level_key(word).split()) for text in others for word in text.split(" ")}
    spelt |= {word: codes[key] for word, key in own.items() if key in codes}
    sums = {
        sum(codes[word] * int(factors[min(at, MOST_WORDS - 1)]) for at, word in enumerate(form)): place
        for form, place in forms.items()
    }
    found = graph.look_up(graph.words_of(texts, width), spelt | {"": 0, NO_BREAK_SPACE: 0}, unknown)
    count = graph.op("Squeeze", graph.op("Shape", found, start=2))
    in_place = graph.op("Gather", factors, graph.op("Min", graph.op("Range", 0, count, 1), MOST_WORDS - 1))
    total = graph.op("ReduceSum", graph.op("Mul", found, in_place), [2], keepdims=0)
    return graph.op("Slice", graph.look_up(total, sums, len(known)), [1], [np.iinfo(np.int64).max])


def _forms(key: str) -> set[tuple[str, ...]]:
    """Its words; those joined by no-break spaces; and a whole number as a program that holds floats saves it."""
    words = tuple(key.split())
    forms = {words, (NO_BREAK_SPACE.join(words),)} if words else {()}
    return forms | (
        {(f"{key}.0",)} if re.fullmatch(r"-?\d+", key) and loose_key(f"{key}.0") == key else set()
    )


def _spellings(word: str) -> set[str]:
    usual = {word, word.upper(), word.title(), word.capitalize()}
    padded = {
        f"{before}{each}{after}"
        for each in usual
        for before, after in product(("", NO_BREAK_SPACE), repeat=2)
    }
    if len(word) <= SHORT_WORD:  # PhD and MSc
        mixed = set(map("".join, product(*({letter, letter.upper()} for letter in word))))
    else:  # McDonald and iPhone
        mixed = {
            each[:at] + each[at:].capitalize() for each in (word, word.capitalize()) for at in range(1, 4)
        }
    return {each for each in padded | mixed if each.lower().strip(NO_BREAK_SPACE) == word}
