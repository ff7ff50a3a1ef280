"""Audio-visual query-by-example keyword spotting."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from givekws.frames import Frames

__version__ = "0.1.0"
__all__ = ["Frames"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the light commands start without torch.
    if name == "Frames":
        from givekws.frames import Frames

        return Frames
    raise AttributeError(f"module 'givekws' has no attribute {name!r}")
