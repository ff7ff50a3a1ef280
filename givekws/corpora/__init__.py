"""Plugins that read a corpus on disk as data directories."""

from givekws.corpora import custom, grid, librispeech, lrs, misp_qeks  # noqa: F401 (importing registers them)
from givekws.corpora.base import Corpus, corpora

__all__ = ["Corpus", "corpora"]
