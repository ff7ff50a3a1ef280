"""The conditions that a configuration asks of a set."""

import math
from collections.abc import Callable
from dataclasses import replace

from givekws.config import ConditionConfig, Config
from givekws.data import effects
from givekws.data.changes import AS_IS, CLEAN, Change, Condition
from givekws.data.datadir import DataDir
from givekws.data.noise import NoiseBank

Bank = Callable[[], NoiseBank]  # opened only if noise is needed


def evaluation_conditions(config: Config, data: DataDir, bank: Bank, video: bool) -> list[Condition]:
    """The first leaves the clips unchanged. Each further one is crossed with the SNRs, as in `late+snr-5`."""

    def sounds(snrs: list[float]) -> list[Change]:
        noisy = (Change.at(snr, bank(), config.noise.seed) for snr in dict.fromkeys(snrs))
        return [AS_IS] if data.as_is else [CLEAN, *noisy]

    found = [Condition(sound.name, sound) for sound in sounds(config.noise.eval_snrs)]
    for name, wanted in config.conditions.items():
        if wanted.scored and (video or wanted.is_heard):
            further = _further(name, wanted, data, bank, config.noise.seed, video)
            for sound in sounds(config.noise.eval_snrs if wanted.snrs is None else wanted.snrs):
                found.append(_over(further, sound, f"{name}+{sound.name}" if sound else name))
    return found


def training_conditions(config: Config, data: DataDir, bank: Bank, video: bool) -> list[Condition]:
    """The unchanged clips, the noisy copies of the queries, and then the further conditions that have a share."""
    noise, sounds = config.noise, [AS_IS if data.as_is else CLEAN]
    if noise.share and not data.as_is:
        sounds += [Change(f"copy{n + 1}", noise.train_snrs, bank(), noise.seed) for n in range(noise.copies)]
    found = [Condition(sound.name, sound) for sound in sounds]
    if len(sounds) > 1:  # a sound that an effect changes is dumped once, so some of its clips stay without noise
        clean = [math.inf] * round(len(noise.train_snrs) * (1 - noise.share) / noise.share)
        sounds[0] = replace(sounds[1], snrs=[*noise.train_snrs, *clean])
    for name, wanted in config.conditions.items():
        if wanted.train_share and (video or wanted.is_heard):
            further = _further(name, wanted, data, bank, noise.seed, video)
            found.append(_over(further, sounds[0], name) if further.query_audio else further)
    return found


def _further(name: str, wanted: ConditionConfig, data: DataDir, bank: Bank, seed: int, video: bool) -> Condition:
    heard = [effects.Talker.among(data.having("audio"), wanted.talker_snr)] if wanted.talker_snr is not None else []
    heard += [effects.Reverb(wanted.reverb)] * bool(wanted.reverb)
    seen = [effects.Swapped.among(data.having("video"))] if wanted.video == "other" else []
    faults = effects.Delay(wanted.video_delay), effects.Dropped(wanted.dropped), effects.Covered(wanted.covered)
    seen += [fault for fault in faults if fault.amount]
    heard, seen = ([effects.Cut(wanted.cut)] * bool(wanted.cut) + own for own in (heard, seen))
    return Condition(
        name,
        replace(CLEAN, seed=seed, effects=heard),
        CLEAN if wanted.enroll_snr is None else Change.at(wanted.enroll_snr, bank(), seed, prefix="enroll_"),
        replace(CLEAN, seed=seed, effects=seen if video else []),
        wanted.video if video else "own",
        further=name,
    )


def _over(further: Condition, sound: Change, name: str) -> Condition:
    own = further.query_audio
    return replace(further, name=name, query_audio=replace(sound, seed=own.seed, effects=own.effects))
