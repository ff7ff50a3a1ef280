"""A visual encoder: from 96x96 RGB mouth frames at 25 fps to frames."""

import torch.nn.functional as F

from givekws import Frames
from givekws.encoders import Encoder, visual_encoders


@visual_encoders.register("example")
class Example(Encoder):
    """Each frame as a small grey image. `side` is an option, under `visual_encoder_conf`.

    Fetch outside weights in `load_pretrained`, and learn from the training set in `fit`.
    """

    rate = 25

    def __init__(self, side: int = 12) -> None:
        super().__init__()
        self.side, self.output_dim = side, side * side

    def forward(self, inputs: Frames) -> Frames:
        grey = inputs.values.float().mean(-1) / 255
        return Frames(F.adaptive_avg_pool2d(grey, self.side).flatten(2), inputs.mask)
