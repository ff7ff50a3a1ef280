"""Plugins that turn text, audio and lip video into frames. They are frozen, and their output is dumped once."""

from givekws.encoders import avhubert, cnn_resnet, espnet, g2p, lipreader, units, whisper  # noqa: F401 (importing registers them)
from givekws.encoders.base import (
    ENCODERS,
    Encoder,
    TextEncoder,
    TrainingSet,
    audio_encoders,
    text_encoders,
    visual_encoders,
)

__all__ = ["ENCODERS", "Encoder", "TextEncoder", "TrainingSet", "audio_encoders", "text_encoders", "visual_encoders"]
