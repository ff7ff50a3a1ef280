"""Plugins that read a corpus on disk as data directories."""

from givekws.corpora import (  # noqa: F401 (importing registers them)
    auto_avsr,
    custom,
    folder,
    grid,
    lhotse,
    librispeech,
    lrs,
    misp_qeks,
    pairs,
    table,
)
from givekws.corpora.base import Corpus, corpora

__all__ = ["Corpus", "corpora"]
