"""Which of several faces speaks: the one whose lips move while there is speech, and in step with it."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from givekws.media.audio import SAMPLE_RATE
from givekws.media.faces import EVERY, Track
from givekws.media.video import FRAME_RATE

CONTEXT = 4 * FRAME_RATE  # frames of audio against whose loudest and quietest a frame's level is measured
JITTER, FASTEST = 0.3, 3.0  # changes of the lips' opening between two looks, in pixels of the mean face
IN_STEP = 4.0  # the weight of lips that open as the audio swells, against that of any movement during speech
HIDDEN = 0.3  # evidence that a lost face loses in each frame
LARGER = 1e-3  # evidence that the largest face gains in each frame, which decides where nobody speaks
SWITCH = 6.0  # evidence that a change of speaker must outweigh


class Path(NamedTuple):
    """The best way through the frames so far that ends at one face."""

    evidence: float
    turns: tuple[tuple[int, Track | None], ...]  # each speaker's first frame


class Speakers:
    """A Viterbi search over the faces. Its answer for a frame settles as later frames are added."""

    def __init__(self, levels: Iterator[float]) -> None:
        """`levels` is the audio's, as `audio_levels` gives it. It is read only once there are several faces."""
        self._unread, self._read = levels, 0
        self._levels: deque[float] = deque(maxlen=CONTEXT)
        self._paths: dict[Track | None, Path] = {None: Path(0, ((0, None),))}

    def add(self, frame: int, tracks: Collection[Track]) -> None:
        best, paths = self._best, dict[Track | None, Path]()
        choices: Collection[Track | None] = tracks or {None}
        for track in choices:
            kept = self._paths.get(track)
            switched = Path(best.evidence - SWITCH, (*best.turns[-CONTEXT:], (frame, track)))
            path = kept if kept and kept.evidence >= switched.evidence else switched
            gain = self._evidence(frame, track, tracks) if track and len(tracks) > 1 else 0
            paths[track] = Path(path.evidence + gain, path.turns)
        self._paths = paths

    def at(self, frame: int) -> Track | None:
        return next(track for first, track in reversed(self._best.turns) if first <= frame)

    @property
    def _best(self) -> Path:
        return max(self._paths.values(), key=lambda path: path.evidence)

    def _evidence(self, frame: int, track: Track, tracks: Collection[Track]) -> float:
        if track.lost:
            return -HIDDEN
        evidence = LARGER * abs(track.face.scale) / max(abs(other.face.scale) for other in tracks)
        if track.last != frame or len(track.looks) < 2 or frame - track.looks[-2][0] > EVERY:
            return evidence
        earlier, before = track.looks[-2]
        change = float(np.clip(track.face.opening - before.opening, -FASTEST, FASTEST))
        movement = max(abs(change) - JITTER, 0)
        loudness = self._loudness(frame)
        speech, swell = loudness[-EVERY - 1 :].max(), loudness[-1] - loudness[earlier - frame - 1]
        return evidence + movement * (speech + IN_STEP * np.sign(change) * swell)

    def _loudness(self, frame: int) -> np.ndarray:
        """Give the loudness of the latest frames up to this one, from 0 to 1.

        Without audio, or in even noise, all count as speech.
        """
        for _ in range(self._read, frame + 1):
            self._levels.append(next(self._unread, 0.0))
        self._read, levels = frame + 1, np.sqrt(self._levels)
        spread = levels.max() - levels.min()
        return (levels - levels.min()) / spread if spread else np.ones_like(levels)


def audio_levels(pieces: Iterable[np.ndarray]) -> Iterator[float]:
    """Yield the root mean square of the samples under each frame of video."""
    rest, step = np.zeros(0, np.float32), SAMPLE_RATE // FRAME_RATE
    for piece in pieces:
        samples = np.concatenate([rest, piece])
        whole, rest = np.split(samples, [len(samples) // step * step])
        yield from np.sqrt(np.square(whole).reshape(-1, step).mean(1)).tolist()
