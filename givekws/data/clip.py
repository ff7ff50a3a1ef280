"""An utterance, and where its audio and video come from."""

from dataclasses import dataclass

from givekws.text.words import is_only_tags

MAX_SECONDS, MAX_SENTENCE_SECONDS = 30.0, 300.0


@dataclass(frozen=True, slots=True)
class Clip:
    """`audio` and `video` are sources: an absolute path, `<path>#channel=2`, `<ark>:<offset>`, or `<command> |`."""

    id: str
    recording: str
    speaker: str
    audio: str | None = None
    video: str | None = None
    text: str | None = None
    start: float = 0.0
    end: float | None = None  # None: the end of the recording
    limit: float = MAX_SECONDS  # on its length
    precomputed: tuple[str, ...] = ()  # the streams whose source is no media, but a matrix of the user's own features

    def has(self, stream: str) -> bool:
        """A transcript that holds only tags, such as `[noise]`, is no text."""
        if stream == "text":
            return self.text is not None and not is_only_tags(self.text)
        return getattr(self, stream) is not None

    def has_media(self, stream: str) -> bool:
        return self.has(stream) and stream not in self.precomputed
