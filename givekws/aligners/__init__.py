"""Plugins that find when each phone and word of a clip is spoken. Only training needs them."""

from givekws.aligners import mfa, sphinx  # noqa: F401 (importing registers them)
from givekws.aligners.base import Aligned, Aligner, aligners

__all__ = ["Aligned", "Aligner", "aligners"]
