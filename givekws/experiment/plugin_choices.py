"""A configuration's choice of plugins, checked against the registries."""

from givekws.aligners import aligners
from givekws.augment.base import augmentations, complete_augmentations
from givekws.config import ENCODER_KEYS, Config
from givekws.corpora import corpora
from givekws.encoders import ENCODERS
from givekws.errors import UserError
from givekws.fusion import fusions
from givekws.matchers import matchers
from givekws.model.heads import choose_heads
from givekws.objectives import objectives
from givekws.registry import Choice, Registry

REGISTRIES: dict[str, Registry] = {
    "aligner": aligners,
    **{key: ENCODERS[stream] for stream, key in ENCODER_KEYS.items()},
    "fusion": fusions,
    "matcher": matchers,
}
KINDS: dict[str, Registry] = {"corpus": corpora, **REGISTRIES, "objective": objectives, "augmentation": augmentations}


def complete(config: Config) -> Config:
    """Check every plugin's name and options, and write out their defaults."""
    if config.training.unfreeze and config.training.features != "online":
        raise UserError("training.unfreeze cannot learn from dumped features. Set training.features to 'online'.")
    if "video" not in config.streams:
        if "video" in config.training.unfreeze:
            raise UserError("training.unfreeze.video is set, but visual_encoder is 'none'")
        fusions.complete(config.choice("fusion"))  # a mistake here is still a mistake
        config = config.model_copy(update={"fusion": "none", "fusion_conf": {}})
    keys = [key for key in REGISTRIES if key != "visual_encoder" or "video" in config.streams]
    changes = {f"{key}_conf": REGISTRIES[key].complete(config.choice(key)).options for key in keys}
    options = {
        name: objectives.complete(Choice(name, config.objectives_conf.get(name, {}))).options
        for name in [*config.objectives, *config.objectives_conf]
    }
    weights = {name: weight for name, weight in config.objectives.items() if weight}
    if not weights:
        raise UserError("every objective has the weight 0, so there is nothing to train")
    choose_heads(config.streams, config.network.heads)
    changes |= {"objectives": weights, "objectives_conf": {name: options[name] for name in weights}}
    return with_complete_augmentations(config.model_copy(update=changes))


def with_complete_augmentations(config: Config) -> Config:
    """Do as `complete` for the augmentations alone, of training and of each condition."""
    for_training = complete_augmentations(config.augmentations)
    if for_training and not config.noise.copies:
        raise UserError("augmentations act on the copies of the training queries, so noise.copies cannot be 0")
    for name in (name for name in for_training if not augmentations[name].keeps_keyword):
        raise UserError(f"augmentations.{name} may spoil a target. Put it in a condition that has a train_share.")
    conditions = {
        name: condition.model_copy(update={"augmentations": complete_augmentations(condition.augmentations)})
        for name, condition in config.conditions.items()
    }
    return config.model_copy(update={"augmentations": for_training, "conditions": conditions})
