"""Work that is done a little ahead of its use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future


def read_ahead[T, R](workers: Executor, read: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Work like `workers.map`, but with only so many results in memory."""
    pending: deque[Future[R]] = deque()
    for item in items:
        pending.append(workers.submit(read, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
