"""Audio-visual query-by-example keyword spotting."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from givekws.data.hits import Hit
    from givekws.errors import UserError
    from givekws.frames import Frames
    from givekws.inference.spotter import Spotter
    from givekws.inference.trained_model import TrainedModel
    from givekws.model.keyword import Keyword

__version__ = "0.2.0.dev0"
__all__ = ["Frames", "Hit", "Keyword", "Spotter", "TrainedModel", "UserError"]
_HOMES = {
    "Frames": "frames",
    "Hit": "data.hits",
    "Keyword": "model.keyword",
    "Spotter": "inference.spotter",
    "TrainedModel": "inference.trained_model",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the light commands start without torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'givekws' has no attribute {name!r}")
    return getattr(importlib.import_module(f"givekws.{_HOMES[name]}"), name)
