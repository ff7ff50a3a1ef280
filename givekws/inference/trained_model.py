"""A trained model and its inputs as tensors, for looking inside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.data.clip import MAX_SECONDS, Clip
from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.encoders.extract import extract
from givekws.encoders.precomputed import with_checked_features
from givekws.errors import UserError, refuse
from givekws.inference.query_noise import query_noise
from givekws.inference.sources import media_features
from givekws.kaldi.arks import Matrices
from givekws.model.folder import ModelFolder, is_model
from givekws.model.kws_model import KwsModel
from givekws.model.network import Outputs
from givekws.objectives import Batch
from givekws.scoring.metrics import labels_of
from givekws.utils.runtime import Runtime, send


@dataclass(frozen=True)
class TrainedModel:
    """`model` is the torch module, in evaluation mode. It computes in float32."""

    folder: ModelFolder
    model: KwsModel
    runtime: Runtime

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> TrainedModel:
        """Load a model folder, or the model of an experiment such as `exp/give`."""
        path, runtime = Path(path).absolute(), Runtime.choose(device, "float32")
        folder = ModelFolder.open(path / "model" if is_model(path / "model") else path)
        return cls(folder, folder.load().to(runtime.device), runtime)

    def batches(
        self, data_dir: str | Path, size: int = 32, noise: str | Path | None = None, snr: float | None = None
    ) -> Iterator[Batch]:
        """Give a data directory's labelled trials in their order, encoded batch by batch from the media.

        With `noise` and `snr`, each query gets the noise that `givekws decode` would give it.
        """
        if size < 1:
            raise UserError(f"size is {size}, but a batch needs at least one trial")
        if (noise is None) != (snr is None):
            raise UserError("snr and noise go together: give both, or neither for clean queries")
        data = with_checked_features(DataDir.read(Path(data_dir)), self.model.encoders.precomputed, data_dir)
        if not (trials := data.trials):
            raise UserError(f"{data_dir} has no file 'trials'")
        if groups := data.enrollments.groups:
            raise UserError(f"a batch holds pairs of clips, but '{min(groups)}' in {data_dir} is a group of examples")
        augmentation = CLEAN if noise is None or snr is None else query_noise(Path(noise), snr, self.folder)
        rows = range(len(trials))
        return (self._batch(data, trials.select(rows[first : first + size]), augmentation) for first in rows[::size])

    def run(self, batch: Batch) -> Outputs:
        """Give what an objective gets in training, with gradients unless the caller has turned them off."""
        with self.runtime.autocast():
            return self.model(batch.enroll, batch.query)

    def _batch(self, data: DataDir, trials: Trials, augmentation: Augmentation) -> Batch:
        labels, device = labels_of(trials).astype(np.float32), self.runtime.device
        enroll, query = media_features(self.model, replace(data, trials=trials), {}, augmentation, self._extract)
        refuse(
            [f"the query '{name}' lasts over {MAX_SECONDS:g} s, so it can only be searched" for name in query.too_long]
        )
        sides = enroll.batch(self.model, trials.enroll, device), query.batch(self.model, trials.query, device)
        return Batch(send(labels, device), *sides)

    def _extract(self, stream: str, clips: Sequence[Clip], augmentation: Augmentation) -> Matrices:
        return extract(self.model.encoders[stream], stream, clips, self.runtime, augmentation)
