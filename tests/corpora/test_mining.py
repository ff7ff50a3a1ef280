import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from givekws.config import MiningConfig
from givekws.corpora.mining import mine
from givekws.data.alignments import Interval
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.text.words import Phrase

WORDS = [
    "sea",
    "see",
    "seat",
    "seed",
    "very",
    "berry",
    "a",
    "cat",
    "cart",
    "card",
    "dog",
    "dot",
    "ship",
    "sheep",
    "???",
]


def units(word):
    return [] if word == "???" else list(word.replace("sea", "see") if word == "sea" else word)


def phrase_of(text):
    return Phrase(tuple(("".join(units(word)),) for word in text.split()))


def sound(clip):
    return "".join(unit for word in clip.text.split() for unit in units(word))


def sentences(speakers, count, prefix=""):
    """Several to a recording. Each word lasts 0.3 s, and a long pause follows the fifth."""
    rng, clips, words = np.random.default_rng(count), {}, {}
    for number in range(count):
        name, spoken = f"{prefix}u{number}", rng.choice(WORDS, 8).tolist()
        speaker = f"{prefix}s{number // 2 % speakers}" if speakers else name
        start = 10.0 * (number % 2)
        clips[name] = Clip(name, f"{prefix}r{number // 2}", speaker, "a.wav", None, " ".join(spoken), start, start + 4)
        words[name] = [Interval(0.3 * n + (n > 4), 0.3 * n + (n > 4) + 0.3, word) for n, word in enumerate(spoken)]
    return DataDir(clips, words=words)


@pytest.fixture(scope="module")
def source():
    return sentences(20, 2400)


@pytest.fixture(scope="module")
def sets(source):
    return mine({"train": source}, units, phrase_of, MiningConfig(max_trials=3000))


def test_clips_are_runs_of_one_to_four_words_within_a_breath(source, sets):
    for clip in (clip for data in sets.values() for clip in data.clips.values()):
        sentence = source.clips[clip.id.partition("-")[0]]
        inside = [w.label for w in source.words[sentence.id] if clip.start < sentence.start + w.start + 0.1 < clip.end]
        assert clip.text.split() == inside and "???" not in inside and len(sound(clip)) >= 3
        assert clip.end - clip.start == pytest.approx(0.3 * len(inside))
    assert {len(clip.text.split()) for clip in sets["train"].clips.values()} == {1, 2, 3, 4}


def test_the_sets_have_their_own_speakers_and_no_blind_keyword_is_trained_on(sets):
    speakers = [{clip.speaker for clip in data.clips.values()} for data in sets.values()]
    assert list(sets) == ["train", "dev", "eval_seen", "eval_blind"]
    assert sum(map(len, speakers)) == len(set.union(*speakers)) == 20
    train, _, seen, blind = (
        {" ".join(map("".join, map(units, c.text.split()))) for c in d.clips.values()} for d in sets.values()
    )
    assert seen <= train
    everything = f" {' | '.join(train)} "
    assert len(blind) > 50 and not any(f" {keyword} " in everything for keyword in blind)


@pytest.mark.parametrize("name", ["dev", "eval_seen", "eval_blind"])
def test_trials_are_one_to_four_and_fair(sets, name):
    data, distances = sets[name], []
    assert len(set(data.trials)) == len(data.trials) == 5 * sum(data.trials.labels) > 1000
    for (enroll, query), target in zip(data.trials, data.trials.labels, strict=True):
        a, b = data.clips[enroll], data.clips[query]
        assert a.recording != b.recording or a.end <= b.start or b.end <= a.start
        assert (sound(a) == sound(b)) == target
        if not target:
            assert f" {a.text} " not in f" {b.text} " and f" {b.text} " not in f" {a.text} "
            distances.append(Levenshtein.normalized_distance(sound(a), sound(b)))
    assert np.quantile(distances, 0.4) < 0.6 * np.quantile(distances, 0.8)


def test_mining_follows_its_seed_and_keeps_given_sets_apart():
    given = {"train": sentences(0, 200), "test": sentences(1, 60, "t")}
    first, again, other = (mine(given, units, phrase_of, MiningConfig(seed=seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert {clip.speaker for name in ("eval_seen", "eval_blind") for clip in first[name].clips.values()} == {"ts0"}
    train, dev = ({clip.recording for clip in first[name].clips.values()} for name in ("train", "dev"))
    assert not train & dev


def test_too_few_sentences_are_refused():
    with pytest.raises(UserError, match="sentences repeat too few keywords"):
        mine({"train": sentences(1, 3)}, units, phrase_of, MiningConfig())
