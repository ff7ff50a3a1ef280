"""The conditions that a configuration asks of a set."""

import math
from collections.abc import Callable
from dataclasses import replace

from givekws.augment import effects
from givekws.augment.augmentation import AS_IS, CLEAN, Augmentation
from givekws.augment.condition import Condition
from givekws.augment.effects import Effect
from givekws.augment.noise import NoiseBank
from givekws.config import ConditionConfig, Config
from givekws.data.datadir import DataDir

Bank = Callable[[], NoiseBank]  # opened only if noise is needed


def evaluation_conditions(config: Config, data: DataDir, bank: Bank, video: bool) -> list[Condition]:
    """The first leaves the clips unchanged. Each test condition is crossed with the SNRs, as in `late+snr-5`."""

    def noises(snrs: list[float]) -> list[Augmentation]:
        noisy = (Augmentation.at(snr, bank(), config.noise.seed) for snr in dict.fromkeys(snrs))
        return [AS_IS] if data.as_is else [CLEAN, *noisy]

    found = [Condition(noise.name, noise) for noise in noises(config.noise.eval_snrs)]
    for name, wanted in config.conditions.items():
        if wanted.scored and (video or wanted.augments_audio):
            condition = _configured(name, wanted, data, bank, config.noise.seed, video)
            for noise in noises(config.noise.eval_snrs if wanted.snrs is None else wanted.snrs):
                found.append(_with_noise(condition, noise, f"{name}+{noise.name}" if noise else name))
    return found


def training_conditions(config: Config, data: DataDir, bank: Bank, video: bool) -> list[Condition]:
    """List the unchanged clips, the noisy copies of the queries, and then the conditions that have a `train_share`."""
    noise, unchanged, copies = config.noise, AS_IS if data.as_is else CLEAN, []
    if noise.share and not data.as_is:
        copies = [Augmentation(f"copy{n + 1}", noise.train_snrs, bank(), noise.seed) for n in range(noise.copies)]
    found = [Condition(audio.name, audio) for audio in (unchanged, *copies)]
    partly_noisy = unchanged
    if copies:  # audio under an effect is dumped once, so some of its clips stay without noise
        clean = [math.inf] * round(len(noise.train_snrs) * (1 - noise.share) / noise.share)
        partly_noisy = replace(copies[0], snrs=[*noise.train_snrs, *clean])
    for name, wanted in config.conditions.items():
        if wanted.train_share and (video or wanted.augments_audio):
            condition = _configured(name, wanted, data, bank, noise.seed, video)
            found.append(_with_noise(condition, partly_noisy, name) if condition.query_audio else condition)
    return found


def _configured(name: str, wanted: ConditionConfig, data: DataDir, bank: Bank, seed: int, video: bool) -> Condition:
    on_both: list[Effect] = [effects.Cut(wanted.cut)] if wanted.cut else []
    on_audio, on_video = list(on_both), list(on_both)
    if wanted.talker_snr is not None:
        on_audio.append(effects.Talker.among(data.having("audio"), wanted.talker_snr))
    if wanted.reverb:
        on_audio.append(effects.Reverb(wanted.reverb))
    if wanted.video == "other":
        on_video.append(effects.Swapped.among(data.having("video")))
    faults = effects.Delay(wanted.video_delay), effects.Dropped(wanted.dropped), effects.Covered(wanted.covered)
    on_video += [fault for fault in faults if fault.amount]
    enroll_snr = wanted.enroll_snr
    return Condition(
        name,
        query_audio=replace(CLEAN, seed=seed, effects=on_audio),
        enroll_audio=CLEAN if enroll_snr is None else Augmentation.at(enroll_snr, bank(), seed, prefix="enroll_"),
        query_video=replace(CLEAN, seed=seed, effects=on_video if video else []),
        video=wanted.video if video else "own",
        test_condition=name,
    )


def _with_noise(condition: Condition, noise: Augmentation, name: str) -> Condition:
    own = condition.query_audio
    return replace(condition, name=name, query_audio=replace(noise, seed=own.seed, effects=own.effects))
