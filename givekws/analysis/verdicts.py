"""Whether a system uses its video, in a sentence."""

from givekws.analysis.comparison import Study
from givekws.analysis.markup import condition_title
from givekws.analysis.systems import Contrast, System

HOW = {"removed": "without it", "zeroed": "with it zeroed", "other": "with another clip's"}


def video_verdict(study: Study, system: System) -> str:
    """It uses its video if, on some set, every way of taking that away raises its EER significantly."""
    if system.encoder == "none":
        return f"{system.name} has no video."
    tested = []
    for board in study.boards:
        ways = {how: board.ablations(system)[how] for how in HOW if how in board.ablations(system)}
        if ways:
            verdicts = [
                board.cost_of(system, test_condition, study.comparisons).verdict for test_condition in ways.values()
            ]
            figures = ", ".join(f"{board.eer(system, board.hardest, c):.1f}% {HOW[how]}" for how, c in ways.items())
            said = (
                f"on {board.name} ({condition_title(board.hardest)}) its EER is {board.eer(system, board.hardest):.1f}%"
            )
            tested.append((verdicts, f"{said}, against {figures}"))
    if not tested:
        return f"Whether {system.name} uses its video was not tested: {_beside_no_video(study, system)}."
    if sure := [said for verdicts, said in tested if set(verdicts) == {"better"}]:
        return f"{system.name} uses its video: {'; '.join(sure)}; each rise is significant by trial and by clip."
    evidence = "; ".join(said for _, said in tested)
    if all({"no effect", "worse"} & set(verdicts) for verdicts, _ in tested):
        return f"{system.name} shows no gain from its video: {evidence}; on each set, one of these is no worse."
    return f"It is unclear whether {system.name} uses its video: {evidence}; not every rise is significant."


def _beside_no_video(study: Study, system: System) -> str:
    said, board = "it has no scores with the video removed, zeroed or swapped", study.boards[0]
    for other in (other for other in study.systems if other.encoder == "none"):
        verdict = board.difference(Contrast("", system, other), board.hardest, study.comparisons).verdict
        eers = " against ".join(f"{board.eer(each, board.hardest):.1f}%" for each in (system, other))
        outcome = f"significantly {verdict}" if verdict in ("better", "worse") else "not significantly better"
        return (
            f"{said}, and on {board.name} ({condition_title(board.hardest)}) it is {outcome} than {other.name}, {eers}"
        )
    return said
