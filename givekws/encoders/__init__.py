"""Plugins that turn text, audio and lip video into frames. By default they are frozen, and their output is dumped."""

from givekws.encoders import avhubert, cnn_resnet, espnet, g2p, lipreader, precomputed, units, wav2vec2, whisper  # noqa: F401 (importing registers them)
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
