from itertools import permutations

import numpy as np
import pytest
from helpers import spelt
from rapidfuzz.distance import Levenshtein

from givekws.data.alignments import Interval
from givekws.errors import UserError
from givekws.training.pairs import PairDrawer, Pairs, near_keywords
from givekws.training.units import unit_spans


def is_near(a, b):
    return 1 <= Levenshtein.distance(a, b) <= 3 and Levenshtein.distance(a, b) < max(len(a), len(b)) / 2


def test_near_keywords_equal_a_full_search_on_a_small_vocabulary():
    rng = np.random.default_rng(0)
    keywords = list({tuple(rng.integers(3, size=rng.integers(2, 9)).tolist()) for _ in range(30)})
    expected = [[a, b] for a, b in permutations(range(len(keywords)), 2) if is_near(keywords[a], keywords[b])]
    assert len(expected) > 20
    assert near_keywords(keywords).tolist() == expected


def test_a_change_of_one_phone_is_found_anywhere_in_a_large_vocabulary():
    rng = np.random.default_rng(0)
    originals = rng.integers(39, size=(2000, 7))
    changed = originals.copy()
    changed[np.arange(2000), np.arange(2000) % 7] = 39
    found = set(map(tuple, near_keywords([tuple(row) for row in [*originals.tolist(), *changed.tolist()]]).tolist()))
    assert all((row, row + 2000) in found for row in range(2000))


def test_drawn_pairs_have_true_labels_and_the_asked_shares():
    keywords = [
        tuple(word) for word in ["ship", "sheep", "shop", "ship", "table", "x", "ship", "table", "mouse", "dog"]
    ]
    pairs = PairDrawer(keywords).draw(1000, np.random.default_rng(0))
    sides = [(keywords[e], keywords[q]) for e, q in zip(pairs.enroll, pairs.query, strict=True)]
    assert pairs.labels.tolist() == [a == b for a, b in sides]
    assert pairs.labels.sum() == 200
    assert (pairs.enroll != pairs.query).all()
    assert 400 <= sum(is_near(a, b) for a, b in sides) < 500


def test_keywords_with_no_near_ones_get_easy_negatives():
    pairs = PairDrawer([("a",), ("a",), ("b",)]).draw(10, np.random.default_rng(0))
    assert pairs.labels.tolist() == ((pairs.enroll != 2) & (pairs.query != 2)).tolist()
    with pytest.raises(UserError, match="a keyword that is spoken in two clips"):
        PairDrawer([("a",), ("b",)])


def test_an_epoch_of_trials_holds_each_once():
    drawn = Pairs(np.arange(9), np.arange(9), np.zeros(9)).draw(9, np.random.default_rng(0))
    assert sorted(drawn.enroll) == list(range(9)) != drawn.enroll.tolist()


def test_only_the_phones_in_common_get_times():
    phones = [Interval(0, 1, "DH"), Interval(1, 2, "IY0"), Interval(2, 3, "EH2"), Interval(3, 4, "N")]
    assert unit_spans(("DH", "AH", "EH", "N", "D"), phones) == [(0, 1), (0, 0), (2, 3), (3, 4), (0, 0)]


def test_a_phrase_and_a_keyword_within_it_are_no_negative():
    texts = ["bin blue", "bin blue a", "blue", "bin glue", "red"] * 2
    pairs = PairDrawer([tuple(text) for text in texts], phrases=[*map(spelt, texts)]).draw(
        2000, np.random.default_rng(0)
    )
    met = {frozenset((texts[e], texts[q])) for e, q, target in zip(*pairs, strict=True) if not target}
    assert len(met) == 10 - 3 and not any(pair <= set(texts[:3]) for pair in met)
