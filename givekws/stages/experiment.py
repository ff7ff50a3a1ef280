"""What one call of a recipe asks for: its work directory, configuration, name and hardware."""

import functools
import re
import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from givekws.config import (
    ENCODER_KEYS,
    PLUGIN_KEYS,
    UNTAGGED,
    Config,
    Layer,
    flatten,
    merge_layers,
    parse_overrides,
    read_layers,
)
from givekws.corpora import Corpus, corpora
from givekws.data.datadir import DataDir
from givekws.data.noise import NoiseBank
from givekws.errors import UserError
from givekws.files import digest, read_yaml
from givekws.model.folder import ARCHITECTURE, ModelFolder
from givekws.registry import Choice
from givekws.stages.choices import complete
from givekws.stages.dump import in_turn
from givekws.stages.hardware import Hardware
from givekws.stages.options import Options
from givekws.stages.upgrade import kept_model
from givekws.stages.workdir import MINIATURE, Sources, WorkDir

ENCODER_SETTINGS = {f"{key}{suffix}" for key in ENCODER_KEYS.values() for suffix in ("", "_conf")}
CORPUS, RECIPE = "$corpus", "$recipe"  # in a plugin's option: their folders
DOWNLOAD, LOCK = "download", ".lock"


class Experiment:
    def __init__(self, options: Options, video: bool | None = None) -> None:
        """`video` says whether the corpus has any, before the work directory knows."""
        self.options = options
        self.work = WorkDir(options.work_dir or options.recipe)
        real = options.corpus or (self.work.sources.corpus and not self.work.sources.synthetic)
        self.miniature = bool(options.miniature_config and not real)
        if self.miniature and not options.work_dir:
            self.work = WorkDir(options.recipe / MINIATURE)
        self.stages = range(max(1, options.stages[0]), options.stages[1] + 1) if options.stages else range(0)
        self.corpus = None  # as given
        if options.corpus:
            self.corpus = self.work.path / "downloads" if options.corpus == DOWNLOAD else Path(options.corpus).resolve()
        source = options.model or options.init_model
        self.source = ModelFolder.open(source.resolve()) if source else None  # whose encoders are taken over
        self.trains = options.model is None
        default = options.miniature_config if self.miniature else options.default_config
        if not (self.work.sources.video if video is None else video):
            default = options.audio_config or default
        self.config_file = _find_config(options.train_config or options.recipe / "conf" / str(default), options.recipe)
        self.config = self._configure()
        self.tag = options.tag or _default_tag(self._stem(), options.set)
        if "/" in self.tag or self.tag.startswith("."):
            raise UserError(f"--tag {self.tag}: a tag is a folder's name, with no '/' and no leading '.'")
        self.path = self.work.path / "exp" / self.tag
        corpus = self.corpus or self.work.sources.corpus
        if self.trains and not options.overwrite and (kept := kept_model(self.path / "model", self.config, corpus)):
            self.source, self.trains = kept, False
        for folder in filter(None, (options.noise, options.eval_noise)):
            NoiseBank(folder, self.config.noise.weights)
        self.hardware = Hardware(options, self.work.path / "log" / self.tag)
        self.runtime = self.hardware.runtime

    def _configure(self) -> Config:
        files = read_layers(self.config_file, [self.options.recipe / "conf"])
        if self.options.conditions:
            path = _find_config(self.options.conditions, self.options.recipe, "--conditions")
            files.append((path, {"conditions": read_yaml(path)}))
        overrides: Layer = ("--set", parse_overrides(self.options.set))
        if self.source is None:
            config = merge_layers([*files, overrides])
            expanded = {
                section: {key: self._expand(value) for key, value in getattr(config, section).items()}
                for section in (f"{key}_conf" for key in PLUGIN_KEYS)
            }
            return complete(config.model_copy(update=expanded))
        if fixed := [
            key
            for key in overrides[1]
            if key not in ("noise", "conditions", "mining") and (not self.trains or key in ENCODER_SETTINGS)
        ]:
            taken = "--init-model takes over its encoders" if self.trains else "--model scores a model as it is"
            raise UserError(f"--set {fixed[0]}: {taken}")
        theirs = self.source.config
        # The source's structure beats the recipe's default configuration, but not one that the user has named.
        structure: Layer = (self.source.path, theirs.model_dump(include={*ARCHITECTURE}))
        layers = [structure, *files] if self.options.train_config and self.trains else [*files, structure]
        config = merge_layers([*layers, overrides]).model_copy(update=theirs.model_dump(include=ENCODER_SETTINGS))
        return complete(config) if self.trains else config

    def _expand(self, option: Any) -> Any:
        """`$corpus` and `$recipe` become their folders. The corpus's reader knows where its layouts keep a file."""
        if not isinstance(option, str):
            return option
        corpus = self.corpus or self.work.sources.corpus
        if corpus and option.startswith(f"{CORPUS}/"):
            return str(self.reader.locate(Path(corpus), option.removeprefix(f"{CORPUS}/")))
        folders = {CORPUS: str(corpus or CORPUS), RECIPE: str(self.options.recipe.resolve())}
        return re.sub("|".join(map(re.escape, folders)), lambda name: folders[name[0]], option)

    @functools.cached_property
    def reader(self) -> Corpus:
        return corpora.build(Choice("misp_qeks" if self.miniature else self.options.layout, {}))

    def _stem(self) -> str:
        if self.source is None:
            return self.config_file.stem
        path = self.source.path
        name = path.parent.name if path.name == "model" else path.name
        return f"{self.config_file.stem}_from_{name}" if self.trains else f"scores_of_{name}"

    def in_turn(self) -> AbstractContextManager[object]:
        """Keeps other runs out of the experiment, and waits while one is in it."""
        return in_turn(self.path / LOCK, f"working in {self.path}") if self.path.is_dir() else nullcontext()

    def sets_used(self, sets: Mapping[str, DataDir]) -> dict[str, DataDir]:
        """All of them, but for `train` when a model is only scored."""
        return {name: self.as_configured(name, sets[name]) for name in sets if self.trains or name != "train"}

    def as_configured(self, name: str, data: DataDir) -> DataDir:
        return replace(data, as_is=True) if name in self.config.noise.as_is else data

    def with_given_noise(self, sources: Sources) -> Sources:
        noise, eval_noise = (str(f.resolve()) if f else None for f in (self.options.noise, self.options.eval_noise))
        return replace(sources, noise=noise or sources.noise, eval_noise=eval_noise or sources.eval_noise)

    def resume(self) -> None:
        """Go on with the prepared corpus, and remember any noise that was given."""
        corpus, prepared = self.corpus, self.work.sources.corpus
        if prepared and corpus and corpus.resolve() != Path(prepared):
            raise UserError(f"{self.work.path} was prepared from {prepared}, not {corpus}. Run with --stage 1.")
        self.work.sets  # noqa: B018 (refuses a work directory that stage 1 has not finished)
        self.work.remember(self.with_given_noise(self.work.sources))

    @functools.cached_property
    def command(self) -> str:
        """A command that repeats this experiment."""
        options, sources = self.options, self.work.sources
        arguments = [
            ("--corpus", None if self.miniature else sources.corpus),
            ("--layout", options.layout),
            ("--noise", sources.noise),
            ("--eval-noise", sources.eval_noise),
            ("--work-dir", options.work_dir and self.work.path),
            ("--model", options.model and options.model.resolve()),
            ("--init-model", options.init_model and options.init_model.resolve()),
            ("--train-config", options.train_config and self.config_file),
            ("--conditions", options.conditions and _find_config(options.conditions, options.recipe)),
            *(("--plugin", file.resolve()) for file in options.plugin),
            *(("--set", override) for override in options.set),
            ("--max-lost", options.max_lost != Options.max_lost and f"{options.max_lost:g}"),
            ("--tag", options.tag),
            ("--precision", None if options.precision == "auto" else options.precision),
        ]
        words = [str(word) for flag, value in arguments if value for word in (flag, value)]
        return shlex.join([f"{options.recipe.resolve()}/run.sh", *words])


def _find_config(name: Path, recipe: Path, option: str = "--train-config") -> Path:
    for place in (name, recipe / name, recipe / "conf" / name):
        if place.is_file():
            return place.resolve()
    shipped = ", ".join(sorted(file.name for file in (recipe / "conf").glob("*.yaml")))
    raise UserError(f"{option} {name}: no such file. The recipe's conf/ has {shipped}.")


def _default_tag(stem: str, overrides: list[str]) -> str:
    settings = sorted((key, value) for key, value in flatten(parse_overrides(overrides)).items() if key not in UNTAGGED)
    words = [re.sub(r"[^\w.+-]+", ",", f"{key}-{value}").strip(",").replace("-,", "-") for key, value in settings]
    tag = "_".join([stem, *words])
    return tag if len(tag) <= 100 else f"{tag[:90]}-{digest(settings)[:8]}"
