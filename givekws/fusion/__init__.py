"""Plugins that bring the query's lip video into its audio, before projection."""

from givekws.fusion import give, mask, none  # noqa: F401 (importing registers them)
from givekws.fusion.base import Fusion, fusions

__all__ = ["Fusion", "fusions"]
