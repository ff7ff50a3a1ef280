"""Progress of work that may be brief or take hours."""

import sys

from tqdm import tqdm

QUIET_SECONDS, LOG_SECONDS = 3, 15


def progress(title: str, total: int | None, unit: str, shown: bool = True) -> tqdm:
    """Give a bar that shows on standard error once the work has lasted a while, and in a log now and then."""
    interval = 0.2 if sys.stderr.isatty() else LOG_SECONDS
    return tqdm(
        desc=title,
        total=total or None,
        unit=unit,
        delay=QUIET_SECONDS,
        mininterval=interval,
        leave=False,
        disable=not shown,
    )
