"""The conditions that a configuration asks of a set."""

import math
from collections.abc import Callable
from dataclasses import replace

from givekws.analysis.comparison import within
from givekws.augment import effects
from givekws.augment.augmentation import AS_IS, CLEAN, Augmentation
from givekws.augment.base import ChosenEffect, Effect, augmentations
from givekws.augment.condition import Condition
from givekws.augment.noise import NoiseBank
from givekws.config import Augmentations, ConditionConfig, Config
from givekws.data.datadir import DataDir
from givekws.data.groups import BY_TEXT

Bank = Callable[[], NoiseBank]  # opened only if noise is needed
COPY_STRIDE = 7919  # between the seeds of augmented copies


def evaluation_conditions(config: Config, data: DataDir, bank: Bank, video: bool) -> list[Condition]:
    """The first leaves the clips unchanged. Each test condition is crossed with the SNRs, as in `late+snr-5`."""

    def noises(snrs: list[float]) -> list[Augmentation]:
        noisy = (Augmentation.at(snr, bank(), config.noise.seed) for snr in dict.fromkeys(snrs))
        return [AS_IS] if data.as_is else [CLEAN, *noisy]

    found = [Condition(noise.name, noise) for noise in noises(config.noise.eval_snrs)]
    if config.enrollment.pool_by_text:
        pooled = Condition(BY_TEXT, CLEAN, test_condition=BY_TEXT)
        found += [replace(pooled, name=within(BY_TEXT, c.name), query_audio=c.query_audio) for c in found]
    for name, wanted in config.conditions.items():
        if not wanted.scored:
            continue
        condition = _configured(name, wanted, data, bank, config.noise.seed, video)
        if video or condition.query_audio or condition.enroll_audio:
            for noise in noises(config.noise.eval_snrs if wanted.snrs is None else wanted.snrs):
                found.append(_with_noise(condition, noise, f"{name}+{noise.name}" if noise else name))
    return found


def training_conditions(config: Config, data: DataDir, bank: Bank, video: bool) -> list[Condition]:
    """List the unchanged clips, the copies of the queries, and then the conditions that have a `train_share`."""
    noise, unchanged = config.noise, AS_IS if data.as_is else CLEAN
    noisy = []
    if noise.share and not data.as_is:
        noisy = [Augmentation(f"copy{n + 1}", noise.train_snrs, bank(), noise.seed) for n in range(noise.copies)]
    partly_noisy = unchanged
    if noisy:  # audio under an effect is dumped once, so some of its clips stay without noise
        clean = [math.inf] * round(len(noise.train_snrs) * (1 - noise.share) / noise.share)
        partly_noisy = replace(noisy[0], snrs=[*noise.train_snrs, *clean])
    shared = [(name, wanted) for name, wanted in config.conditions.items() if wanted.train_share]
    built = [_configured(name, wanted, data, bank, noise.seed, video) for name, wanted in shared]
    conditions = [condition for condition in built if video or condition.query_audio or condition.enroll_audio]

    on_audio, on_video = _chosen(config.augmentations, data, video)
    if not (on_audio or on_video):
        copies = [Condition(audio.name, audio) for audio in (unchanged, *noisy)]
        return copies + [_with_noise(c, partly_noisy, c.name) if c.query_audio else c for c in conditions]

    # With augmentations, every query is under an effect, and the copies share the pairs that no condition takes.
    rest = max(1e-9, 1 - sum(condition.train_share for condition in conditions))  # a share of 0 marks a plain copy
    copies = [Condition(f"copy{n + 1}", CLEAN, train_share=rest / noise.copies) for n in range(noise.copies)]
    found = [Condition(unchanged.name, unchanged)]
    for number, condition in enumerate([*copies, *conditions]):
        seed = noise.seed + number * COPY_STRIDE
        query_audio = replace(partly_noisy, seed=seed, effects=[*on_audio, *condition.query_audio.effects])
        query_video = replace(CLEAN, seed=seed, effects=[*on_video, *condition.query_video.effects])
        found.append(replace(condition, query_audio=query_audio, query_video=query_video))
    return found


def _chosen(wanted: Augmentations, data: DataDir, video: bool) -> tuple[list[Effect], list[Effect]]:
    """Give the plugins that act on the audio, and those that act on the video."""
    others = effects.lenders(data.having("audio")) if wanted else []
    chosen = [ChosenEffect.build(name, options or {}, others) for name, options in wanted.items()]
    on_audio: list[Effect] = [effect for effect in chosen if "audio" in effect.plugin.streams]
    return on_audio, [effect for effect in chosen if video and "video" in effect.plugin.streams]


def _configured(name: str, wanted: ConditionConfig, data: DataDir, bank: Bank, seed: int, video: bool) -> Condition:
    on_both: list[Effect] = [effects.Cut(wanted.cut)] if wanted.cut else []
    on_audio, on_video = ([*chosen, *on_both] for chosen in _chosen(wanted.augmentations, data, video))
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
        train_share=wanted.train_share,
        keeps_keyword=not wanted.cut and all(augmentations[each].keeps_keyword for each in wanted.augmentations),
    )


def _with_noise(condition: Condition, noise: Augmentation, name: str) -> Condition:
    own = condition.query_audio
    return replace(condition, name=name, query_audio=replace(noise, seed=own.seed, effects=own.effects))
