"""What one call of a recipe asks for: its work directory, configuration, name and hardware."""

import functools
import re
import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from givekws.augment.noise import NoiseBank
from givekws.config import (
    ENCODER_KEYS,
    PLUGIN_KEYS,
    Config,
    Layer,
    merge_layers,
    parse_overrides,
    read_layers,
)
from givekws.corpora import Corpus, corpora
from givekws.data.datadir import DataDir
from givekws.encoders import precomputed
from givekws.errors import UserError
from givekws.experiment.dump import in_turn
from givekws.experiment.options import Options
from givekws.experiment.places import Places, find_config
from givekws.experiment.plugin_choices import complete, with_complete_augmentations
from givekws.experiment.upgrade import kept_model
from givekws.experiment.workdir import Sources
from givekws.files import read_yaml
from givekws.jobs.hardware import Hardware
from givekws.model.folder import ARCHITECTURE, ModelFolder
from givekws.registry import Choice

ENCODER_SETTINGS = {f"{key}{suffix}" for key in ENCODER_KEYS.values() for suffix in ("", "_conf")}
CORPUS, RECIPE = "$corpus", "$recipe"  # in a plugin's option: their folders
DOWNLOAD, LOCK = "download", ".lock"


class Experiment:
    def __init__(self, options: Options, video: bool | None = None) -> None:
        """`video` says whether the corpus has any, before the work directory knows."""
        self.options, self._places = options, (places := Places(options, video))
        self.work, self.miniature, self.config_file = places.work, places.miniature, places.config_file
        self.path, self.tag = places.experiment, places.experiment.name
        self.stages = range(max(1, options.stages[0]), options.stages[1] + 1) if options.stages else range(0)
        self.corpus = None  # as given
        if options.corpus:
            self.corpus = self.work.path / "downloads" if options.corpus == DOWNLOAD else Path(options.corpus).resolve()
        source = options.model or options.init_model
        self.source = ModelFolder.open(source.resolve()) if source else None  # whose encoders are used
        self.trains = options.model is None
        self.config = self._configure()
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
            path = find_config(self.options.conditions, self.options.recipe, "--conditions")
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
            if key not in ("noise", "conditions", "mining", "enrollment")
            and (not self.trains or key in ENCODER_SETTINGS)
        ]:
            taken = "--init-model keeps its encoders" if self.trains else "--model scores a model as it is"
            raise UserError(f"--set {fixed[0]}: {taken}")
        theirs = self.source.config
        # The source's structure beats the recipe's default configuration, but not one that the user has named.
        structure: Layer = (self.source.path, theirs.model_dump(include={*ARCHITECTURE}))
        layers = [structure, *files] if self.options.train_config and self.trains else [*files, structure]
        config = merge_layers([*layers, overrides]).model_copy(update=theirs.model_dump(include=ENCODER_SETTINGS))
        return complete(config) if self.trains else with_complete_augmentations(config)

    def _expand(self, option: Any) -> Any:
        """`$corpus` and `$recipe` become their folders. The corpus's reader knows where its layouts keep a file."""
        if not isinstance(option, str):
            return option
        corpus = self.corpus or self.work.sources.corpus
        if corpus and option.startswith(f"{CORPUS}/"):
            return str(self.reader.locate(Path(corpus), option.removeprefix(f"{CORPUS}/")))
        folders = {CORPUS: str(corpus or CORPUS), RECIPE: str(self.options.recipe.resolve())}
        return re.sub("|".join(map(re.escape, folders)), lambda name: folders[name[0]], option)

    @property
    def layout(self) -> str:
        """The corpus that the work directory remembers keeps its reader, unless the user names another."""
        given, remembered = self.options.layout or ["custom"], self.work.sources.layout
        return remembered if remembered and not self.options.corpus and len(given) == 1 else given[-1]

    @functools.cached_property
    def reader(self) -> Corpus:
        return corpora.build(Choice("misp_qeks" if self.miniature else self.layout, {}))

    def in_turn(self) -> AbstractContextManager[object]:
        """Keep other runs out of the experiment, and wait while one is in it."""
        return in_turn(self.path / LOCK, f"working in {self.path}") if self.path.is_dir() else nullcontext()

    def sets_used(self, sets: Mapping[str, DataDir]) -> dict[str, DataDir]:
        """Give all the sets, but for `train` when a model is only scored."""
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
        options, sources, work = self.options, self.work.sources, self.work
        elsewhere = options.work_dir or options.recipe.absolute() not in (work.path, work.path.parent)
        if self.config.audio_encoder == precomputed.NAME:  # the noise is remembered for other systems
            sources = replace(sources, noise=None, eval_noise=None)
        arguments = [
            ("--corpus", None if self.miniature else sources.corpus),
            ("--layout", self.layout),
            ("--noise", sources.noise),
            ("--eval-noise", sources.eval_noise),
            ("--work-dir", elsewhere and work.path),
            ("--dump-dir", work.dump != work.path / "dump" and work.dump),
            ("--model", options.model and options.model.resolve()),
            ("--init-model", options.init_model and options.init_model.resolve()),
            ("--train-config", options.train_config and self.config_file),
            ("--conditions", options.conditions and find_config(options.conditions, options.recipe)),
            *(("--plugin", file.resolve()) for file in options.plugin),
            *(("--set", override) for override in options.set),
            ("--max-lost", options.max_lost != Options.max_lost and f"{options.max_lost:g}"),
            ("--tag", (options.tag or self.tag != self._places.default_tag) and self.tag),
            ("--precision", None if options.precision == "auto" else options.precision),
        ]
        words = [str(word) for flag, value in arguments if value for word in (flag, value)]
        return shlex.join([f"{options.recipe.resolve()}/run.sh", *words])
