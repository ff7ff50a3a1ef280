"""From sentences with word times to keywords and trials."""

from givekws.corpora.mining.sets import mine

__all__ = ["mine"]
