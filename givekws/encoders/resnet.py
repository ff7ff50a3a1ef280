"""The ResNet-18 with a 3-D stem that published lip encoders start with, under their parameter names."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.errors import UserError
from givekws.frames import Frames

Activation = Callable[[int], nn.Module]  # made for a number of channels
REACH = 2  # frames that the stem sees to each side
FRAMES_IN_CACHE = 16


def relu(channels: int) -> nn.Module:
    return nn.ReLU(inplace=True)


def grey(rgb: Tensor) -> Tensor:
    """(..., 3) bytes -> (...) floats from 0 to 255."""
    red, green, blue = rgb.unbind(-1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def weights_source(name: str, checkpoint: str | None, random_weights: bool) -> str | None:
    """Give the checkpoint to load, or None if random weights were asked for."""
    if not checkpoint and not random_weights:
        raise UserError(f"{name} needs its weights: give the option 'checkpoint', or 'random_weights: true' for none")
    return None if random_weights else checkpoint


class Stem(nn.Sequential):
    def __init__(self, activation: Activation) -> None:
        convolution = nn.Conv3d(1, 64, (2 * REACH + 1, 7, 7), (1, 2, 2), (REACH, 3, 3), bias=False)
        super().__init__(convolution, nn.BatchNorm2d(64), activation(64))

    def images(self, video: Frames, alone: bool = False) -> Tensor:
        """(batch, time, height, width) -> (valid frames, neighbours, height, width). `alone` leaves the neighbours out.

        The 3-D convolution is a 2-D one whose channels are the neighbours, so it runs on valid frames only.
        """
        if alone:
            return video.values[video.mask][:, None]
        padded = F.pad(video.values * video.mask[..., None, None], (0, 0, 0, 0, REACH, REACH))
        firsts = F.pad(video.mask, (0, 2 * REACH)).flatten().nonzero()
        neighbours = firsts + torch.arange(2 * REACH + 1, device=firsts.device)
        return padded.flatten(0, 1).index_select(0, neighbours.flatten()).unflatten(0, neighbours.shape)

    def forward(self, images: Tensor) -> Tensor:
        """-> (frames, 64, height / 4, width / 4)"""
        kernel, (_, norm, activation) = self.get_parameter("0.weight"), self
        weight = kernel[:, :, REACH] if images.shape[1] == 1 else kernel[:, 0]
        x = norm(F.conv2d(images.contiguous(memory_format=torch.channels_last), weight, stride=2, padding=3))
        return F.max_pool2d(activation(x), 3, stride=2, padding=1)


class Block(nn.Module):
    def __init__(self, before: int, after: int, activation: Activation) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        self.relu1, self.relu2 = activation(after), activation(after)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after))

    def forward(self, x: Tensor) -> Tensor:
        return self.relu2(self.bn2(self.conv2(self.relu1(self.bn1(self.conv1(x))))) + self.downsample(x))


class Trunk(nn.Sequential):
    """(frames, 64, size, size) -> (frames, 512, size / 8, size / 8)"""

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        for number, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            blocks = nn.Sequential(Block(before, after, activation), Block(after, after, activation))
            self.add_module(f"layer{number}", blocks)


def feature_maps(stem: Stem, trunk: Trunk, images: Tensor) -> Tensor:
    """The first layers' maps are large, so a CPU takes as few frames through them as stay in its cache."""
    first, second, third, fourth = trunk
    parts = images.split(FRAMES_IN_CACHE) if images.is_cpu else [images]
    return fourth(third(torch.cat([second(first(stem(part))) for part in parts])))
