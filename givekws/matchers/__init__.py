"""Plugins that compare one stream of the enrolment with one of the query."""

from givekws.matchers import monotonic, xeq  # noqa: F401 (importing registers them)
from givekws.matchers.base import Matcher, matchers

__all__ = ["Matcher", "matchers"]
