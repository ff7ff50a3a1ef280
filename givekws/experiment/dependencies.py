"""The code and the options that each thing in a work directory rests on."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from givekws.augment.augmentation import Augmentation
from givekws.experiment.workdir import WorkDir
from givekws.files import digest, visible_files
from givekws.registry import Choice, Registry
from givekws.utils.syntax import Code, Root, code_of

# These count only for the clips that undergo them.
CHANGES = ("givekws.augment.noise", "givekws.augment.effects", "givekws.augment.perturbations")
ENCODER_FILES = "givekws.encoders.folder"  # it only stores what the encoder itself gives


def stage_code(*roots: Root, without: Collection[str] = ()) -> Code:
    """Other stages and the configuration are left out, since what they hand over is recorded by itself."""
    return code_of(
        *roots, without=["givekws.stages", "givekws.experiment", "givekws.config", "givekws.registry", *without]
    )


def alignment_code() -> Code:
    return stage_code("givekws.aligners.run:align", "givekws.aligners.run:write_aligned", without=CHANGES)


def fitting_code() -> Code:
    return stage_code("givekws.experiment.encoder_fitting:Fitting", without=[*CHANGES, ENCODER_FILES])


def features_code(encoder: type, augmentation: Augmentation) -> list[Code]:
    writing = "givekws.encoders.shards:Shard", "givekws.encoders.folds:FoldEncoder"
    changing: list[Root] = [type(effect) for effect in augmentation.effects]
    if augmentation.noise:
        changing += ["givekws.augment.noise:NoiseBank", "givekws.augment.noise:mix"]
    return [stage_code(encoder, *writing, without=[*CHANGES, ENCODER_FILES]), stage_code(*changing)]


def identity(registry: Registry, choice: Choice, work: WorkDir) -> str:
    """Give a hash of a plugin's name, options and code."""
    options = {key: by_content(value, work) for key, value in choice.options.items()}
    return digest(choice.name, options, stage_code(registry[choice.name]))


def by_content(option: Any, work: WorkDir) -> Any:
    """An option that names a file or a folder counts by what that holds, so that it may be touched, copied or moved."""
    if not isinstance(option, str) or len(option) >= 256 or not {"/", "."} & set(option):  # a plain word is no path
        return option
    path = Path(option).expanduser()
    if path.is_file():
        return f"a file with the hash {work.hash('options', [path])[str(path)][:16]}"
    if "/" in option and path.is_dir():
        hashes = work.hash("options", files := visible_files(path))
        return f"a folder with the hash {digest([(file.relative_to(path), hashes[str(file)]) for file in files])}"
    return option
