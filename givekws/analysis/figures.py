"""The figures of a study. As in the paper's Figure 2, colour tells the visual encoder, and the line the fusion."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from givekws.analysis.comparison import Scoreboard, Study
from givekws.analysis.markup import condition_title
from givekws.analysis.systems import System

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]  # told apart with any colour vision
GREY = "#555555"  # without video
LINES, MARKERS = ["-", "--", "-.", (0, (1, 1))], "osD^vP"
DET_TICKS = [0.1, 0.5, 2, 5, 10, 20, 40, 60, 80]  # percent
Styles = dict[System, dict[str, Any]]


class Drawn(NamedTuple):
    name: str  # of its files
    title: str
    note: str
    figure: Figure


def study_figures(study: Study) -> Iterator[Drawn]:
    styles = _styles(study.systems)
    if noisy := [board for board in study.boards if board.snrs]:
        note = "The dotted line is the best EER at the lowest SNR. An arrow is a fusion's SNR gain, if significant."
        panels = [partial(_against_snr, study, board, styles) for board in noisy]
        yield Drawn("figure2", "EER against SNR", note, _figure(panels, len(noisy), styles))
    conditions = [(b, b.conditions[0]) for b in study.boards] + [(b, b.hardest) for b in noisy]
    panels = [partial(_det, board, c, styles) for board, c in conditions]
    yield Drawn(
        "det", "DET curves", "A system with several seeds shows its first.", _figure(panels, len(study.boards), styles)
    )


def _styles(systems: list[System]) -> Styles:
    """Where the encoder tells no systems apart, each has a colour of its own."""
    several = len({system.encoder for system in systems} - {"none"}) > 1
    keys = {s: s.encoder if s.encoder and (several or s.encoder == "none") else s.name for s in reversed(systems)}
    colours = dict(zip(dict.fromkeys(key for key in keys.values() if key != "none"), cycle(COLOURS)))
    fusions = sorted(
        {system.fusion for system in systems}, key=lambda fusion: (fusion != "give", fusion == "none", fusion)
    )
    lines = dict(zip(fusions, cycle(LINES)))
    return {
        system: {"color": colours.get(keys[system], GREY), "linestyle": lines[system.fusion], "marker": marker}
        for system, marker in zip(systems, cycle(MARKERS))
    }


def _figure(panels: Sequence[Callable[[Axes], None]], columns: int, styles: Styles) -> Figure:
    columns = min(columns, 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(
        (max(6.5, 4.6 * columns), 3.7 * rows + 0.25 * math.ceil(len(styles) / 3) + 0.2), layout="constrained"
    )
    for number, draw in enumerate(panels, 1):
        draw(axes := figure.add_subplot(rows, columns, number))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6e6e6", linewidth=0.6)
    names = [_literal(system.name) for system in styles]
    figure.legend(
        figure.axes[0].lines[: len(names)], names, loc="outside lower center", ncols=3, frameon=False, handlelength=3.5
    )
    return figure


def _against_snr(study: Study, board: Scoreboard, styles: Styles, axes: Axes) -> None:
    levels = list(board.snrs.values())
    clean = levels[-1] + (levels[-1] - levels[0] or 5) / max(1, len(levels) - 1)  # where the clean condition stands
    curves = {s: [board.by_seed(s, "eer", c) for c in [*board.snrs, board.conditions[0]]] for s in styles}
    for system, seeds in curves.items():
        axes.plot([*levels, clean], np.mean(seeds, 1), markersize=4.5, **styles[system])
    for system, seeds in curves.items():
        if len(system.runs) > 1:
            span = np.min(seeds, 1), np.max(seeds, 1)
            axes.fill_between([*levels, clean], *span, color=styles[system]["color"], alpha=0.15, linewidth=0)
    axes.axhline(
        min(board.eer(system, board.hardest) for system in styles), color="black", linestyle=":", linewidth=0.8
    )
    for contrast in (contrast for contrast in study.contrasts if contrast.swapped == "fusion" and len(levels) > 1):
        gain, verdict = (
            board.gain(contrast).decibels,
            board.difference(contrast, board.hardest, study.comparisons).verdict,
        )
        if verdict in ("better", "worse") and math.isfinite(gain):
            eer = min(board.eer(system, board.hardest) for system in (contrast.system, contrast.other))
            axes.annotate(
                "",
                (levels[0] + abs(gain), eer),
                (levels[0], eer),
                arrowprops={"arrowstyle": "<->", "shrinkA": 0, "shrinkB": 0},
            )
            axes.annotate(
                f"{abs(gain):.1f} dB",
                (levels[0] + abs(gain) / 2, eer),
                (0, -13),
                textcoords="offset points",
                ha="center",
            )
    axes.set_xticks([*levels, clean], [*(f"{level:g}" for level in levels), "clean"])
    axes.set(title=_literal(board.name), xlabel="SNR (dB)", ylabel="EER (%)", ylim=(0, None))


def _det(board: Scoreboard, condition: str, styles: Styles, axes: Axes) -> None:
    rates = np.linspace(-4, 4, 801)
    shares = [NormalDist().cdf(rate) for rate in rates]
    for system, style in styles.items():
        roc = board.rocs(system, condition)[0]
        axes.plot(*(np.interp(x, shares, rates) for x in (roc.false_alarms, 1 - roc.hits)), markevery=[], **style)
    ticks = np.interp(np.array(DET_TICKS) / 100, shares, rates)
    axes.axline((0, 0), slope=1, color="#bbbbbb", linewidth=0.6)
    axes.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]], xlabel="False alarms (%)", ylabel="Misses (%)")
    axes.set_xticks(ticks, map("{:g}".format, DET_TICKS))
    axes.set_yticks(ticks, map("{:g}".format, DET_TICKS))
    axes.set_title(_literal(f"{board.name}, {condition_title(condition)}"))


def _literal(text: str) -> str:
    """Between dollar signs, matplotlib would read mathematics."""
    return text.replace("$", r"\$")
