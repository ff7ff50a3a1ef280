"""Which sentences and keywords go to training, validation, and the seen and blind evaluation sets."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

import numpy as np

from givekws.config import MiningConfig
from givekws.corpora.mining.cutting import Cutter, Run
from givekws.corpora.mining.pairing import CLOSE, RANDOM, draw_trials
from givekws.data.alignments import Alignment, by_utterance
from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.errors import UserError
from givekws.text.words import Phrase

log = logging.getLogger(__name__)
EVAL_SHARE, DEV_SHARE, BLIND_SHARE = 0.2, 0.1, 1 / 3
DEV_TRIALS = 2000
ENOUGH_SENTENCES = 200  # for seen and blind to have their own speakers
Keywords = dict[str, list[Run]]


def mine(
    sentences: Mapping[str, DataDir],
    units: Callable[[str], Sequence[str]],
    phrase_of: Callable[[str], Phrase],
    config: MiningConfig,
) -> dict[str, DataDir]:
    """`sentences` has `train`, and perhaps `dev` and evaluation sets. Those that it lacks are split from `train`."""
    cutter, pools = Cutter(config, units), dict(sentences)
    if not pools.keys() - {"train", "dev"}:
        pools["train"], pools["eval"] = _split(pools["train"], EVAL_SHARE, cutter.rng)
    if "dev" not in pools:
        pools["train"], pools["dev"] = _split(pools["train"], DEV_SHARE, cutter.rng)
    train, dev = pools.pop("train"), pools.pop("dev")
    halves = {"eval" if len(pools) == 1 else name: _halves(pool, cutter.rng) for name, pool in pools.items()}

    spoken, room = cutter.count(train), config.max_trials // (1 + CLOSE + RANDOM)
    blind = {
        name: cutter.at_most(_rarest(cutter.repeated(pool), spoken, cutter.rng), room)
        for name, (_, pool) in halves.items()
    }
    held_out = {keyword for keywords in blind.values() for keyword in keywords}
    seen = {name: cutter.repeated(pool, held_out) for name, (pool, _) in halves.items()}
    wanted = {keyword for keywords in seen.values() for keyword in keywords}
    learnt = cutter.at_most(cutter.repeated(train, held_out), config.max_clips, first=wanted)

    validation = cutter.at_most(cutter.repeated(dev, held_out), min(room, DEV_TRIALS // (1 + CLOSE + RANDOM)))
    found = {"train": (train, learnt), "dev": (dev, validation)}
    for name, (seen_pool, blind_pool) in halves.items():
        found[f"{name}_seen"] = (
            seen_pool,
            cutter.at_most({k: runs for k, runs in seen[name].items() if k in learnt}, room),
        )
        found[f"{name}_blind"] = blind_pool, blind[name]
    sets = {}
    for name, (pool, keywords) in found.items():
        trials = None if name == "train" else draw_trials(keywords, phrase_of, cutter.rng)
        if len(keywords) > 1 and (trials is None or len(trials)):
            sets[name] = _data_dir(pool, keywords, trials)
            log.info(f"mined {name}: {_statistics(sets[name], keywords, sets['train'])}")
            continue
        lack = f"its {len(pool.clips):,} sentences repeat too few keywords"
        if name in ("train", "dev"):
            raise UserError(f"cannot mine the set '{name}': {lack}. Give more sentences, or lower mining.min_units.")
        log.warning(f"no set {name} was mined: {lack}")
    return sets


def _split(data: DataDir, share: float, rng: np.random.Generator) -> tuple[DataDir, DataDir]:
    """Give the rest, and half to twice that share: whole speakers if they allow, else recordings, else sentences."""
    for key in ("speaker", "recording", "id"):
        groups = defaultdict(list)
        for clip in data.clips.values():
            groups[getattr(clip, key)].append(clip.id)
        if key == "speaker" and len(groups) == len(data.clips):  # none were named
            continue
        order, wanted, held = [names for _, names in sorted(groups.items())], share * len(data.clips), list[str]()
        for names in (order[i] for i in rng.permutation(len(order))):
            if len(held) + len(names) / 2 < wanted:
                held += names
        if wanted / 2 <= len(held) < len(data.clips):
            break
    return data.subset(data.clips.keys() - set(held)), data.subset(held)


def _halves(pool: DataDir, rng: np.random.Generator) -> tuple[DataDir, DataDir]:
    """Give the sentences of the seen set and of the blind one, which are the same unless each can have its own
    speakers.
    """
    if 1 < len(_speakers(pool)) < len(pool.clips):
        seen, blind = _split(pool, 0.5, rng)
        if min(len(seen.clips), len(blind.clips)) >= ENOUGH_SENTENCES and not _speakers(seen) & _speakers(blind):
            return seen, blind
    return pool, pool


def _speakers(data: DataDir) -> set[str]:
    return {clip.speaker for clip in data.clips.values()}


def _rarest(keywords: Keywords, spoken: Counter[str], rng: np.random.Generator) -> Keywords:
    """Give the keywords that training never speaks; and, at each number of words, its rarest ones until they make up
    the share.
    """
    by_words = defaultdict(list)
    for keyword, runs in keywords.items():
        by_words[len(runs[0].words)].append((spoken[keyword], rng.random(), keyword))
    ranked = [
        (rank < BLIND_SHARE * len(own), *entry) for own in by_words.values() for rank, entry in enumerate(sorted(own))
    ]
    return {keyword: keywords[keyword] for rare, count, _, keyword in ranked if rare or not count}


def _data_dir(pool: DataDir, keywords: Keywords, trials: Trials | None) -> DataDir:
    """Make the set, with any phone times that the sentences brought."""
    runs = [run for own in keywords.values() for run in own]
    phones: Alignment = {}
    for run in (run for run in runs if run.sentence.id in pool.phones):
        times = [
            p._replace(start=p.start + run.sentence.start, end=p.end + run.sentence.start)
            for p in pool.phones[run.sentence.id]
        ]
        phones |= by_utterance({run.sentence.recording: times}, [run.clip])
    data = DataDir({clip.id: clip for clip in (run.clip for run in runs)}, phones=phones, as_is=pool.as_is)
    return data.subset(trials.enroll + trials.query if trials else data.clips, trials)


def _statistics(data: DataDir, keywords: Keywords, train: DataDir) -> str:
    runs = [run for own in keywords.values() for run in own if run.clip.id in data.clips]
    words, units = Counter(len(run.words) for run in runs), fmean(len(run.keyword) for run in runs)
    seconds = fmean(run.words[-1].end - run.words[0].start for run in runs)
    facts = [
        f"{len(runs):,} clips of {len({run.keyword for run in runs}):,} keywords",
        f"{'/'.join(str(words[n]) for n in range(1, max(words) + 1))} of 1 to {max(words)} words",
        f"{units:.1f} units and {seconds:.2f} s on average",
    ]
    if any(run.sentence.speaker != run.sentence.id for run in runs):
        known = "" if data is train else f" ({len(_speakers(data) & _speakers(train)):,} in train)"
        facts.append(f"speakers: {len(_speakers(data)):,}{known}")
    if data.trials:
        facts.append(f"{len(data.trials):,} trials")
    return ", ".join(facts)
