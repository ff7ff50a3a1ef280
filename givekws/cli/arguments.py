"""How a command declares its arguments, and those that several share."""

import argparse
from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from givekws.errors import UserError

if TYPE_CHECKING:
    from givekws.augment.augmentation import Augmentation
    from givekws.jobs.hardware import Hardware
    from givekws.model.folder import ModelFolder

Run = Callable[[Namespace], None]
Add = Callable[[Any], object]  # adds arguments to a parser, or to a group of its arguments
COMMANDS: dict[str, tuple[Run, tuple[Add, ...], dict[str, str]]] = {}


def command(*arguments: Add, **texts: str) -> Callable[[Run], Run]:
    """The function's name is the command's, and its docstring the help. It imports what it needs when it runs."""

    def register(run: Run) -> Run:
        COMMANDS[run.__name__.replace("_", "-")] = run, arguments, texts
        return run

    return register


def option(name: str, metavar: Any = None, help: str | None = None, **settings: Any) -> Add:
    return lambda parser: parser.add_argument(name, metavar=metavar, help=help, **settings)


def path(name: str, metavar: str | None = None, help: str | None = None, **settings: Any) -> Add:
    return option(name, metavar or name.upper(), help, type=Path, **settings)


def flag(name: str, help: str) -> Add:
    return lambda parser: parser.add_argument(name, action="store_true", help=help)


def several(*arguments: Add) -> Add:
    return lambda parser: [add(parser) for add in arguments]


def one_of(*arguments: Add) -> Add:
    return lambda parser: several(*arguments)(parser.add_mutually_exclusive_group())


def percent(text: str) -> float:
    if not 0 <= float(text.removesuffix("%")) <= 100:
        raise ValueError
    return float(text.removesuffix("%"))


def decibels(text: str) -> float:
    if not -200 <= float(text) <= 200:
        raise ValueError
    return float(text)


def between(low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low < float(text) < high:
            raise argparse.ArgumentTypeError(f"expected a number between {low:g} and {high:g}, not '{text}'")
        return float(text)

    return number


def at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, not '{text}'")
        return int(text)

    return parse


def jobs(default: int | None) -> Add:
    described = f"parallel jobs (default: {default or 'one a core, up to 16; 8 under a scheduler'})"
    return option("--nj", "N", described, type=at_least(1), default=default)


AUDIO_TRACK = option("--audio-track", "N", "counted from 1 (default: the one that a player takes)", type=at_least(1))
JSON = flag("--json", "print JSON")
RUNTIME = several(
    option("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)", default="auto"),
    option(
        "--precision",
        help="auto is bfloat16 where the hardware has it; float32 is exact",
        choices=["auto", "float32", "bfloat16"],
        default="auto",
    ),
)
LAUNCHER = several(
    option("--cmd", "CMD", "the launcher of the jobs, such as run.pl, in place of those in cmd.sh"),
    option("--ngpu", "N", "GPUs of each node (locally: 1 if there is one)", type=at_least(0)),
    RUNTIME,
)
NOISE = several(
    option("--snr", "DB", "add noise to the queries' audio, at this SNR", type=decibels),
    path("--noise", "DIR", "the noise folder for --snr"),
)


def hardware_of(args: Namespace, logs: Path | None = None) -> Hardware:
    """Without a folder for `logs`, which other machines could share, jobs run on this one."""
    from givekws.jobs.hardware import Hardware
    from givekws.jobs.launcher import LOCAL
    from givekws.jobs.resources import Resources

    given = {field.name: getattr(args, field.name) for field in fields(Resources) if field.name in args}
    resources = Resources(**given)
    return Hardware(resources if logs else replace(resources, cmd=LOCAL), logs, ask_ngpu=False)


def augmentation_of(args: Namespace, model: ModelFolder | None) -> Augmentation:
    from givekws.augment.augmentation import CLEAN
    from givekws.inference.query_noise import query_noise

    if (args.snr is None) != (args.noise is None):
        raise UserError("--snr and --noise go together: give both, or neither for clean queries")
    return CLEAN if args.snr is None else query_noise(args.noise, args.snr, model)
