"""Plugins that find when each phone and word of a clip is spoken. Only training needs them."""

from givekws.aligners import sphinx  # noqa: F401 (importing registers it)
from givekws.aligners.base import Aligned, Aligner, aligners

__all__ = ["Aligned", "Aligner", "aligners"]
