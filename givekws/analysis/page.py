"""A study's files: its tables and figures, and one page that holds them all."""

import base64
import functools
import io
import tempfile
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.image import imsave

from givekws import __version__
from givekws.analysis.comparison import Study
from givekws.analysis.figures import study_figures
from givekws.analysis.markup import Bold, Table
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.files import replacing, write_lines
from givekws.media.writing import write_audio, write_video

PAGE = "report.html"
# What a study has only if its systems were scored for it, and so what an earlier one may have left behind.
OPTIONAL_TABLES = ("significance", "snr_gain", "conditions", "trial_kinds", "probes", "keyword_lengths")
OPTIONAL_FILES = (
    *(f"{name}.{kind}" for name in OPTIONAL_TABLES for kind in ("md", "csv", "tex")),
    "figure2.pdf",
    "figure2.png",
)


def write_study(folder: Path, study: Study, tables: list[Table], verdicts: list[str], with_clips: bool) -> None:
    if (folder / PAGE).exists():
        for name in OPTIONAL_FILES:
            (folder / name).unlink(missing_ok=True)
    for table in tables:
        write_lines(folder / f"{table.name}.md", [*table.markdown(), "", table.note])
        write_lines(folder / f"{table.name}.csv", [table.csv().removesuffix("\n")])
        write_lines(folder / f"{table.name}.tex", table.latex())
    figures = []
    for drawn in study_figures(study):
        for kind in ("pdf", "png"):
            with replacing(folder / f"{drawn.name}.{kind}") as temporary:
                drawn.figure.savefig(temporary, format=kind, dpi=150)
        figures.append((drawn, _inline("image/png", (folder / f"{drawn.name}.png").read_bytes())))
    data = functools.cache(DataDir.read)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.tests["bold"] = lambda cell: isinstance(cell, Bold)
    page = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
        study=study,
        tables=tables,
        figures=figures,
        verdicts=verdicts,
        version=__version__,
        heat_map=_heat_map,
        media=with_clips and functools.cache(lambda folder, name: _media(data(folder), name)),
    )
    write_lines(folder / PAGE, [page])


def _heat_map(cosines: list[list[int]]) -> str:
    imsave(image := io.BytesIO(), np.array(cosines), vmin=-100, vmax=100, cmap="RdBu_r", format="png")
    return _inline("image/png", image.getvalue())


def _media(data: DataDir, name: str) -> tuple[str | None, str | None]:
    """Give a clip as its encoders get it, if it has media, and a still if it has video."""
    clip = data.enrolled_clip(name)
    if not clip.audio and not clip.video:
        return None, None
    samples = next(read_media("audio", [clip])) if clip.audio else None
    with tempfile.TemporaryDirectory() as scratch:
        if not clip.video and samples is not None:
            write_audio(file := Path(scratch, "clip.wav"), samples)
            return _inline("audio/wav", file.read_bytes()), None
        write_video(file := Path(scratch, "clip.mp4"), frames := next(read_media("video", [clip])), samples)
        imsave(still := io.BytesIO(), frames[len(frames) // 2], format="jpeg")
        return _inline("video/mp4", file.read_bytes()), _inline("image/jpeg", still.getvalue())


def _inline(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
