"""A small lip encoder that learns from the corpus's own phone labels, so that no outside lip weights are needed."""

import logging
import math
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from tqdm import tqdm

from givekws.data.alignments import frame_phones
from givekws.data.media import read_media
from givekws.encoders.base import Encoder, TrainingSet, visual_encoders
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.layers import TimeConv
from givekws.media.activity import unless_missing
from givekws.media.video import FRAME_RATE, FRAME_SIZE

log = logging.getLogger(__name__)
SIZE, CROP = FRAME_SIZE // 2, 44  # frames are halved, then cropped: at random in training, else in the centre
CHANNELS = (32, 48, 96, 128)
BATCH_SIZE = 32


@visual_encoders.register("lipreader")
class Lipreader(Encoder):
    """Convolutions over each frame and its motion, then over time, trained to name each frame's phone.

    Training reads at most `max_clips` clips. With `epochs: 0` the weights stay random.
    """

    rate = FRAME_RATE

    def __init__(
        self,
        dim: PositiveInt = 256,
        epochs: NonNegativeInt = 20,
        lr: PositiveFloat = 0.003,
        max_clips: PositiveInt = 20_000,
        seed: NonNegativeInt = 0,
    ) -> None:
        super().__init__()
        self.output_dim, self.epochs, self.lr, self.max_clips, self.seed = dim, epochs, lr, max_clips, seed
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.picture = nn.Sequential()  # for each frame. Saved weights have this name
            for before, after in pairwise((3, *CHANNELS)):
                convolution = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
                self.picture.extend(nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)))
            side = math.ceil(CROP / 2 ** len(CHANNELS))
            self.picture.extend(nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(CHANNELS[-1] * side**2, dim)))
            self.convolutions = nn.ModuleList(TimeConv(dim, 3) for _ in range(3))
            self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(4))
        self.dropout = nn.Dropout(0.2)

    @property
    def needs_fit(self) -> bool:
        return self.epochs > 0

    def trainable_layers(self) -> list[nn.Module]:
        return list(self.convolutions)

    def forward(self, inputs: Frames) -> Frames:
        edge = (SIZE - CROP) // 2
        return self._encode(inputs.with_values(_shrink(inputs.values)[..., edge : edge + CROP, edge : edge + CROP]))

    def _encode(self, grey: Frames) -> Frames:
        """(batch, time, 44, 44) -> (batch, time, dim)"""
        clip, time = grey.mask.nonzero(as_tuple=True)
        now = grey.values[clip, time].float()
        before = grey.values[clip, (time - 1).clamp(min=0)]
        after = grey.values[clip, torch.minimum(time + 1, grey.lengths[clip] - 1)]
        deviation, mean = torch.std_mean(now, (1, 2), keepdim=True)
        images = torch.stack([now - mean, now - before, after - now], -1) / (deviation[..., None] + 5)
        embedded = self.picture(images.permute(0, 3, 1, 2))
        x = Frames.unpack(embedded.float(), grey.mask).values
        for convolution, norm in zip(self.convolutions, self.norms, strict=False):
            x = x + convolution(self.dropout(F.gelu(norm(x))), grey.mask)
        return grey.with_values(self.norms[-1](x))

    def fit(self, data: TrainingSet) -> None:
        rng = np.random.default_rng(self.seed)
        torch.manual_seed(self.seed)
        videos, labels, classes = self._examples(data, rng)
        device = data.runtime.device
        classifier = nn.Sequential(self.dropout, nn.Linear(self.output_dim, classes))
        trained = nn.ModuleList([self, classifier]).to(device).train()
        steps = math.ceil(len(videos) / BATCH_SIZE)
        optimizer = torch.optim.AdamW(trained.parameters(), self.lr, weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.lr, self.epochs * steps + 1, pct_start=0.15)
        for _ in tqdm(range(self.epochs), "lipreader", unit="epoch", disable=None, leave=False):
            right = torch.zeros((), device=device)
            for rows in np.array_split(rng.permutation(len(videos)), steps):
                grey = Frames.pad([_augment(videos[row], rng) for row in rows]).to(device)
                target = torch.cat([labels[row] for row in rows]).to(device)
                with data.runtime.autocast():
                    logits = classifier(self._encode(grey).values[grey.mask])
                    loss = F.cross_entropy(logits, target, label_smoothing=0.1)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
                right += (logits.argmax(1) == target).sum()
        accuracy = 100 * float(right) / sum(map(len, labels))
        log.info(f"lipreader: names the phone of {accuracy:.0f}% of the frames in its {len(videos):,} training clips")

    def _examples(self, data: TrainingSet, rng: np.random.Generator) -> tuple[list[Tensor], list[Tensor], int]:
        aligned = [clip for clip in data.clips if clip.id in data.phones]
        chosen = [aligned[i] for i in np.sort(rng.permutation(len(aligned))[: self.max_clips])]
        clips, videos = [], []
        for clip, video in zip(chosen, read_media("video", chosen), strict=True):
            if len(unless_missing("video", video)):
                clips.append(clip)
                videos.append(_shrink(torch.from_numpy(video)))
        if not clips:
            raise UserError("lipreader learns from phone times, but no training clip with moving lips could be aligned")
        names = [
            frame_phones(data.phones[clip.id], len(video), self.rate) for clip, video in zip(clips, videos, strict=True)
        ]
        classes, numbers = np.unique(np.concatenate(names), return_inverse=True)
        return videos, list(torch.from_numpy(numbers).split([len(video) for video in videos])), len(classes)


def _shrink(rgb: Tensor) -> Tensor:
    """(..., 96, 96, 3) RGB bytes -> (..., 48, 48) grey bytes, in integers so that no precision changes it."""
    red, green, blue = rgb.unbind(-1)
    grey = 77 * red.int() + 150 * green.int() + 29 * blue.int()
    rows = grey[..., ::2, :] + grey[..., 1::2, :]
    return ((rows[..., ::2] + rows[..., 1::2] + 512) >> 10).to(torch.uint8)


def _augment(video: Tensor, rng: np.random.Generator) -> Tensor:
    top, left = rng.integers(SIZE - CROP + 1, size=2)
    crop = video[:, top : top + CROP, left : left + CROP]
    return crop.flip(2) if rng.random() < 0.5 else crop
