"""Which plugins `givekws check-plugin` tests, and how a failure is told."""

import functools
import inspect
import logging
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from givekws.authoring import contracts
from givekws.config import ENCODER_KEYS, Config, parse_overrides
from givekws.errors import UserError, unknown
from givekws.experiment.plugin_choices import KINDS
from givekws.fusion import fusions
from givekws.objectives import objectives
from givekws.registry import Choice, load_plugins

log = logging.getLogger(__name__)
Contract = Callable[[Choice, Path], contracts.Checks]


def chosen_plugins(what: Sequence[str], files: Sequence[Path], overrides: Sequence[str]) -> list[tuple[str, Choice]]:
    """`what` has files, a kind, a name, or a kind and a name. Without any, the plugins of `files` or else all."""
    paths = [Path(word) for word in what if word.endswith(".py")]
    load_plugins(paths)
    words = [word for word in what if not word.endswith(".py")]
    kind = words.pop(0).replace("-", "_") if words and words[0].replace("-", "_") in KINDS else None
    found = [(key, name) for key in KINDS if kind in (key, None) for name in KINDS[key].names()]
    for name in set(words) - {name for _, name in found}:
        raise UserError(
            f"{unknown(kind or 'plugin', name, {name for _, name in found})} Load yours with --plugin FILE."
        )
    if words:
        found = [(key, name) for key, name in found if name in words]
    elif own := {path.resolve() for path in [*paths, *files]}:
        if not (found := [(key, name) for key, name in found if Path(inspect.getfile(KINDS[key][name])) in own]):
            raise UserError(f"no plugin is registered in {', '.join(map(str, own))}")
    else:
        for key, name in [plugin for plugin in found if _needs_naming(*plugin)]:
            log.info(f"{key} {name} needs options or minutes, so it is checked only by name")
            found.remove((key, name))
    chosen = []
    for key, name in found:  # published lip weights are a large download, and no part of the contract
        given = parse_overrides(overrides) or dict.fromkeys({"random_weights"} & KINDS[key].options(name).keys(), True)
        chosen.append((key, KINDS[key].complete(Choice(name, given))))
    return chosen


class Verdict(NamedTuple):
    checks: list[str]  # those that were made
    fault: str | None = None  # what ended them
    traceback: str = ""


def check(kind: str, choice: Choice, corpus: Path | None = None) -> Verdict:
    """Test a plugin. An objective may read a fusion's `extras`, so it need only pass beside one of its fusions."""
    if kind == "objective":
        beside = [functools.partial(contracts.objective, fusion=fusion) for fusion in _fusions_for(choice)]
        verdicts = [_verdict(kind, choice, contract) for contract in beside]
        return next((verdict for verdict in verdicts if not verdict.fault), verdicts[0])
    by_kind: dict[str, Contract] = {
        **{key: functools.partial(contracts.encoder, stream) for stream, key in ENCODER_KEYS.items()},
        "corpus": functools.partial(contracts.corpus, folder=corpus),
    }
    return _verdict(kind, choice, by_kind.get(kind) or getattr(contracts, kind))


def _fusions_for(objective: Choice) -> list[str]:
    """Name the fusions that need no options in the objective's own file, and then the default one."""
    source = inspect.getfile(objectives[objective.name])
    own = [name for name in fusions.names() if inspect.getfile(fusions[name]) == source]
    return [*(name for name in own if not _needs_naming("fusion", name)), Config().fusion]


def _verdict(kind: str, choice: Choice, contract: Contract) -> Verdict:
    made: list[str] = []
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for name in contract(choice, Path(scratch)):
                made.append(name)
        except (contracts.Broken, UserError) as error:
            return Verdict(made, f"{made[-1]}: {error}", traceback.format_exc())
        except Exception as error:
            source, frames = inspect.getfile(KINDS[kind][choice.name]), traceback.extract_tb(error.__traceback__)
            places = [f" ({source}:{frame.lineno})" for frame in frames if frame.filename == source]
            fault = f"{made[-1]}: {type(error).__name__}: {error}{''.join(places[-1:])}"
            return Verdict(made, fault, traceback.format_exc())
    return Verdict(list(dict.fromkeys(made)))


def _needs_naming(kind: str, name: str) -> bool:
    required = any(option.default is option.empty for option in KINDS[kind].options(name).values())
    return required or not getattr(KINDS[kind][name], "sharded", True)
