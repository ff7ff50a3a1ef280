"""What a recording's file declares, which is known without decoding it."""

from givekws.media.ffmpeg import open_container, streams_of


def has_stream(source: str, kind: str) -> bool:
    with open_container(source) as container:
        return bool(streams_of(container, kind))


def duration(source: str) -> float:
    """Give the seconds that the file declares, or 0 if it does not."""
    with open_container(source) as container:
        return (container.duration or 0) / 1e6
