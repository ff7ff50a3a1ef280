"""The folders and the configuration file that one call of a recipe means. Finding them needs no torch."""

import re
from pathlib import Path

from givekws.config import UNTAGGED, flatten, parse_overrides
from givekws.errors import UserError
from givekws.experiment.options import Options
from givekws.experiment.workdir import MINIATURE, WorkDir
from givekws.files import digest


class Places:
    def __init__(self, options: Options, video: bool | None = None) -> None:
        """`video` says whether the corpus has any, before the work directory knows."""
        if options.data_dir and options.data_dir.absolute().name != "data":
            raise UserError(f"{options.data_dir}: expected a work directory's folder data/, which holds all its sets")
        given = options.data_dir.absolute().parent if options.data_dir else options.work_dir
        self.work = WorkDir(given or options.recipe, options.dump_dir)
        real = options.corpus or (self.work.sources.corpus and not self.work.sources.synthetic)
        self.miniature = bool(options.miniature_config and not real)
        if self.miniature and not given:
            self.work = WorkDir(options.recipe / MINIATURE, options.dump_dir)

        default = options.miniature_config if self.miniature else options.default_config
        video = self.work.sources.video if video is None else video
        if not video and parse_overrides(options.set).get("visual_encoder") != "precomputed":
            default = options.audio_config or default
        self.config_file = find_config(options.train_config or options.recipe / "conf" / str(default), options.recipe)

        self.default_tag = _default_tag(_stem(options, self.config_file), options.set)
        tag = options.tag or self.default_tag
        if "/" in tag or tag.startswith("."):
            raise UserError(f"--tag {tag}: a tag is a folder's name, with no '/' and no leading '.'")
        self.experiment = options.exp_dir.absolute() if options.exp_dir else self.work.path / "exp" / tag


def find_config(name: Path, recipe: Path, option: str = "--train-config") -> Path:
    for place in (name, recipe / name, recipe / "conf" / name):
        if place.is_file():
            return place.resolve()
    shipped = ", ".join(sorted(file.name for file in (recipe / "conf").glob("*.yaml")))
    raise UserError(f"{option} {name}: no such file. The recipe's conf/ has {shipped}.")


def _stem(options: Options, config_file: Path) -> str:
    if not (source := options.model or options.init_model):
        return config_file.stem
    path = source.resolve()
    name = path.parent.name if path.name == "model" else path.name
    return f"scores_of_{name}" if options.model else f"{config_file.stem}_from_{name}"


def _default_tag(stem: str, overrides: list[str]) -> str:
    settings = sorted((key, value) for key, value in flatten(parse_overrides(overrides)).items() if key not in UNTAGGED)
    words = [re.sub(r"[^\w.+-]+", ",", f"{key}-{value}").strip(",").replace("-,", "-") for key, value in settings]
    tag = "_".join([stem, *words])
    return tag if len(tag) <= 100 else f"{tag[:90]}-{digest(settings)[:8]}"
