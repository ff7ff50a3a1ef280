"""The lip-reading network of the MISP-QEKS baseline."""

from typing import Literal

import torch
from torch import Tensor, nn

from givekws.encoders.base import Encoder, visual_encoders
from givekws.encoders.resnet import Stem, Trunk, feature_maps, grey, relu, weights_source
from givekws.frames import Frames
from givekws.media.video import FRAME_RATE
from givekws.utils.pickled import load_into, read_checkpoint


@visual_encoders.register("cnn_resnet")
class CnnResnet(Encoder):
    """`checkpoint` is the benchmark's `lipreading_LRW_0.8018.pt`.

    The mode `sequence` runs the network as it was trained. `per_frame` feeds each frame as a clip of its own, and
    `as_extracted` also normalises by each video's own statistics, as the baseline's feature extractor does.
    """

    output_dim = 256
    rate = FRAME_RATE

    def __init__(
        self,
        checkpoint: str | None = None,
        mode: Literal["sequence", "per_frame", "as_extracted"] = "sequence",
        random_weights: bool = False,
    ) -> None:
        super().__init__()
        self.checkpoint, self.mode, self.random_weights = checkpoint, mode, random_weights
        self.stem, self.trunk = Stem(relu), Trunk(relu)
        self.fc, self.bnfc = nn.Linear(512, self.output_dim), nn.BatchNorm1d(self.output_dim)
        if mode == "as_extracted":
            for module in self.modules():
                if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                    # Without stored statistics, batch norm takes those of its input.
                    module.running_mean = module.running_var = None

    def load_pretrained(self) -> None:
        if source := weights_source("cnn_resnet", self.checkpoint, self.random_weights):
            renames = {"video_frontend.": "stem.", "resnet.layer": "trunk.layer", "resnet.": ""}
            state = {
                name.replace(f"video_frontend.{theirs}", ours): tensor
                for name, tensor in read_checkpoint(source).items()
                for theirs, ours in renames.items()
                if str(name).startswith(f"video_frontend.{theirs}")
            }
            load_into(self, state, source, "the MISP-QEKS lip reader")
            self.outside_weights = source

    def trainable_layers(self) -> list[nn.Module]:
        return [self.stem, *self.trunk, nn.ModuleList([self.fc, self.bnfc])]

    def forward(self, inputs: Frames) -> Frames:
        video = inputs.with_values(grey(inputs.values))
        if self.mode != "as_extracted":
            return Frames.unpack(self._encode(video), video.mask)
        # Batch norm refuses a single frame, and a frame twice over has the same statistics.
        clips = [(clip.expand(max(2, len(clip)), -1, -1), len(clip)) for clip in video.unpad()]
        return Frames.unpack(torch.cat([self._encode(Frames.pad([clip]))[:real] for clip, real in clips]), video.mask)

    def _encode(self, video: Frames) -> Tensor:
        images = self.stem.images(video, alone=self.mode != "sequence")
        together = self.mode == "as_extracted"  # its statistics are over all the frames
        maps = self.trunk(self.stem(images)) if together else feature_maps(self.stem, self.trunk, images)
        return self.bnfc(self.fc(maps[:, :, :2, :2].mean((2, 3))))  # the baseline pools 2x2 of the 3x3 map
