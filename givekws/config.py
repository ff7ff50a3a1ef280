"""The typed YAML configuration of a system, with `base:` and `--set`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from givekws.errors import UserError, refuse, unknown
from givekws.files import parse_yaml, read_yaml
from givekws.registry import Choice

Options = dict[str, Any]
Augmentations = dict[str, Options | None]  # plugins by name, in the order in which they act
Layer = tuple[object, dict[str, Any]]  # some settings, after the name of their origin
Share = Annotated[float, Field(ge=0, le=1)]
Decibels = Annotated[float, Field(ge=-200, le=200)]
Pooling = Literal["mean", "max", "median"]  # of the logits that a group's examples give
ENCODER_KEYS = {"text": "text_encoder", "audio": "audio_encoder", "video": "visual_encoder"}
PLUGIN_KEYS = ("aligner", *ENCODER_KEYS.values(), "fusion", "matcher")
UNTAGGED = (  # they do not make another system
    *("training.epochs", "training.checkpoint_seconds", "training.cuda_graphs"),
    *("enrollment.pooling", "enrollment.pool_by_text"),
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NetworkConfig(Section):
    dim: PositiveInt = 128
    heads: Annotated[list[str], Field(min_length=1)] | None = None
    pad_to: dict[Literal["text", "audio", "video"], PositiveInt] = {}
    share_enroll_video: bool = True
    projection: Literal["mlp", "linear"] = "mlp"
    shared_layers: NonNegativeInt = 2
    combine: Literal["learned", "evidence"] = "learned"
    video_floor: float | None = None


class NoiseConfig(Section):
    share: Share = 0.8
    train_snrs: Annotated[list[float], Field(min_length=1)] = [-10.0, -5.0, 0.0, 3.0, 6.0, 9.0]
    copies: NonNegativeInt = 3
    eval_snrs: list[float] = [5.0, 0.0, -5.0, -10.0]
    weights: dict[str, NonNegativeFloat] = {}
    as_is: list[str] = []
    seed: NonNegativeInt = 0


class MiningConfig(Section):
    max_words: PositiveInt = 4
    min_units: PositiveInt = 3
    clips_per_keyword: Annotated[int, Field(ge=2)] = 20
    max_sentences: PositiveInt = 50_000
    max_clips: PositiveInt = 200_000
    max_trials: PositiveInt = 10_000
    seed: NonNegativeInt = 0


class EnrollmentConfig(Section):
    pooling: Pooling = "mean"
    pool_by_text: bool = False


class ConditionConfig(Section):
    enroll_snr: Decibels | None = None
    reverb: Annotated[float, Field(ge=0, le=10)] = 0.0
    talker_snr: Decibels | None = None
    video_delay: Annotated[float, Field(ge=-30, le=30)] = 0.0
    dropped: Share = 0.0
    covered: Share = 0.0
    cut: Annotated[float, Field(ge=0, lt=1)] = 0.0
    video: Literal["own", "other", "zeroed", "removed"] = "own"
    augmentations: Augmentations = {}
    snrs: list[Decibels] | None = None
    train_share: Share = 0.0
    scored: bool = True

    @property
    def augments_query_audio(self) -> bool:
        return self.talker_snr is not None or bool(self.reverb or self.cut)

    @property
    def augments_video(self) -> bool:
        return bool(self.video_delay or self.dropped or self.covered or self.cut) or self.video == "other"


class TrainingConfig(Section):
    optimizer: Literal["sgd", "adamw"] = "sgd"
    lr: PositiveFloat = 0.01
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["step", "cosine"] = "step"
    halve_every: PositiveInt = 2
    warmup_steps: NonNegativeInt = 0
    clip_norm: PositiveFloat | None = 5.0
    batch_size: PositiveInt = 128
    accumulate: PositiveInt = 1
    epochs: NonNegativeInt = 3
    seed: NonNegativeInt = 0
    pairs: Literal["auto", "trials", "drawn"] = "auto"
    pairs_per_epoch: PositiveInt | None = None
    target_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    hard_share: Share = 0.5
    drop_video: Annotated[float, Field(ge=0, lt=1)] = 0.0
    freeze: list[str] = []
    features: Literal["dumps", "online"] = "dumps"
    unfreeze: dict[Literal["audio", "video"], PositiveInt | Literal["all"]] = {}
    encoder_lr: PositiveFloat = 0.0001
    keep: Literal["last", "best"] = "last"
    average: PositiveInt = 1
    patience: PositiveInt | None = None
    checkpoint_seconds: NonNegativeFloat = 30.0
    cuda_graphs: bool = False


class Config(Section):
    """The defaults are the paper's, with the aligner and lip encoder that need no outside files."""

    aligner: str = "sphinx"
    aligner_conf: Options = {}
    text_encoder: str = "g2p"
    text_encoder_conf: Options = {}
    audio_encoder: str = "whisper"
    audio_encoder_conf: Options = {}
    visual_encoder: str = "lipreader"
    visual_encoder_conf: Options = {}
    fusion: str = "give"
    fusion_conf: Options = {}
    matcher: str = "xeq"
    matcher_conf: Options = {}
    network: NetworkConfig = NetworkConfig()
    objectives: dict[str, NonNegativeFloat] = {"detection": 1.0, "alignment": 0.5, "contrastive": 0.1}
    objectives_conf: dict[str, Options] = {}
    mining: MiningConfig = MiningConfig()
    noise: NoiseConfig = NoiseConfig()
    augmentations: Augmentations = {}
    conditions: dict[str, ConditionConfig] = {}
    enrollment: EnrollmentConfig = EnrollmentConfig()
    training: TrainingConfig = TrainingConfig()

    @field_validator("conditions")
    @classmethod
    def _check_conditions(cls, conditions: dict[str, ConditionConfig]) -> dict[str, ConditionConfig]:
        for name in conditions:
            if not re.fullmatch(r"(?!(clean|as_is|avg|pooled_by_text|snr\d+|copy\d+)$)\w{1,50}", name):
                raise ValueError(f"'{name}' cannot name a condition: use letters, digits and _, and no default's name")
        if sum(condition.train_share for condition in conditions.values()) > 1 + 1e-9:
            raise ValueError("their values of train_share add up to more than 1")
        return conditions

    def choice(self, key: str) -> Choice:
        return Choice(getattr(self, key), getattr(self, f"{key}_conf"))

    def training_settings(self) -> dict[str, Any]:
        """Give the settings that make a trained model what it is, by their dotted keys.

        A training can go on for more epochs, so their number counts only where the schedule depends on it.
        """
        trained = {
            name: c.model_dump(exclude={"snrs", "scored"}) for name, c in self.conditions.items() if c.train_share
        }
        settings = flatten(self.model_dump(exclude={"mining"}) | {"conditions": trained})
        for key in (*UNTAGGED, "noise.eval_snrs", "noise.as_is"):  # the last counts through the training features
            del settings[key]
        if self.training.schedule == "cosine":
            settings["training.epochs"] = self.training.epochs
        return settings

    @property
    def streams(self) -> list[str]:
        return ["text", "audio"] if self.visual_encoder == "none" else ["text", "audio", "video"]


def merge_layers(layers: Sequence[Layer]) -> Config:
    """Later layers win. Each is checked as it is added, so that a mistake is traced to its origin."""
    settings = Config().model_dump()
    for origin, layer in layers:
        replaced = [key for key in PLUGIN_KEYS if layer.get(key, settings[key]) != settings[key]]
        settings = _merge(settings | {f"{key}_conf": {} for key in replaced}, layer)
        config = parse_config(settings, origin)
    return config


def parse_config(settings: dict[str, Any], origin: object) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        refuse([f"{origin}: {_describe(problem)}" for problem in error.errors()])
        raise


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """Turn `a.b=1` into `{"a": {"b": 1}}`."""
    layer: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key.strip():
            raise UserError(f"--set {override}: expected KEY=VALUE")
        value = parse_yaml(text, f"--set {override}")
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        layer = _merge(layer, value)
    return layer


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn `{"a": {"b": 1}}` into `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if value == {} and prefix.endswith("augmentations."):  # naming one is a setting, even without options
            flat[f"{prefix}{key}"] = "on"
        else:
            flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def read_layers(path: Path, folders: Sequence[Path], children: tuple[Path, ...] = ()) -> list[Layer]:
    """Give a file's bases, and then the file. A base is sought beside the file, then in `folders`."""
    layer = read_yaml(path)
    if (name := layer.pop("base", None)) is None:
        return [(path, layer)]
    children = (*children, path.resolve())
    places = [folder / str(name) for folder in (path.parent, *folders)]
    bases = [place for place in places if place.is_file() and place.resolve() not in children]
    if not bases:
        raise UserError(f"{path}: its base '{name}' does not exist, or leads back to this file")
    return [*read_layers(bases[0], folders, children), (path, layer)]


def _merge(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    merged = dict(old)
    for key, value in new.items():
        if isinstance(old.get(key), dict) and isinstance(value, dict | None):  # an empty section reads as None
            merged[key] = _merge(old[key], value or {})
        else:
            merged[key] = value
    return merged


def _describe(problem: Any) -> str:
    *parents, last = problem["loc"]
    prefix = "".join(f"{parent}." for parent in parents)
    if problem["type"] == "value_error":
        return f"{prefix}{last}: {problem['ctx']['error']}"
    if problem["type"] != "extra_forbidden":
        return f"{prefix}{last} is {problem['input']!r}. {problem['msg']}."
    section = getattr(Config(), parents[0]) if parents else Config()
    section = ConditionConfig() if parents[:1] == ["conditions"] else section
    return str(unknown("key", f"{prefix}{last}", [prefix + key for key in type(section).model_fields]))
