"""Clips decoded and augmented, by further processes where one could not keep a GPU busy."""

import functools
import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain

import numpy as np

from givekws.augment.augmentation import Augmentation
from givekws.data.clip import Clip
from givekws.data.media import read_media, stretches
from givekws.registry import load_plugins, loaded_plugins
from givekws.utils.read_ahead import read_ahead

CLIPS_AT_A_TIME, AHEAD = 64, 4  # that a process decodes in one piece, and the pieces that it keeps ready


def augmented_media(
    stream: str, clips: Sequence[Clip], augmentation: Augmentation, processes: int = 1
) -> Iterator[np.ndarray]:
    """Yield each clip's audio or video after the augmentation, in order. It is the same for any number of processes."""
    if processes == 1:
        return (augmentation.apply(clip, media) for clip, media in zip(clips, read_media(stream, clips), strict=True))
    decode, decoders = functools.partial(_decode, stream, augmentation), _decoders(processes, loaded_plugins())
    return chain.from_iterable(read_ahead(decoders, decode, _pieces(stream, clips), AHEAD * processes))


def decode_in_workers(
    stream: str, clips: Sequence[Clip], augmentation: Augmentation, processes: int
) -> Future[list[np.ndarray]]:
    """Have one of so many other processes decode and augment these clips."""
    return _decoders(processes, loaded_plugins()).submit(_decode, stream, augmentation, clips)


def _decode(stream: str, augmentation: Augmentation, clips: Sequence[Clip]) -> list[np.ndarray]:
    return list(augmented_media(stream, clips, augmentation))


def _pieces(stream: str, clips: Sequence[Clip]) -> Iterator[list[Clip]]:
    """The clips that one decoding serves stay together."""
    piece: list[Clip] = []
    for stretch in stretches(stream, clips):
        piece += stretch
        if len(piece) >= CLIPS_AT_A_TIME:
            yield piece
            piece = []
    yield piece


@functools.cache
def _decoders(processes: int, plugins: tuple[str, ...]) -> ProcessPoolExecutor:
    """They serve all the shards of a job. They start afresh, since a process that uses CUDA must not fork."""
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start, (plugins,))


def _start(plugins: tuple[str, ...]) -> None:
    """Load the plugins, which may hold an augmentation, and see to it that this process ends with its parent."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
    load_plugins(plugins)
