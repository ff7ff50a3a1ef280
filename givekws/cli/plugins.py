"""Commands for the authors of plugins."""

import inspect
import logging
from argparse import Namespace
from pathlib import Path

from givekws.cli.arguments import command, flag, option, path
from givekws.errors import refuse

log = logging.getLogger(__name__)
KINDS = [
    "fusion",
    "matcher",
    "objective",
    "augmentation",
    "text_encoder",
    "audio_encoder",
    "visual_encoder",
    "aligner",
    "corpus",
]


@command()
def plugins(args: Namespace) -> None:
    """List every plugin, with its options."""
    from givekws.experiment.plugin_choices import KINDS

    for key, registry in KINDS.items():
        print(f"{key}:")
        for name in registry.names():
            options = registry.options(name).values()
            shown = [p.name if p.default is inspect.Parameter.empty else f"{p.name}={p.default}" for p in options]
            print(f"  {name:<12} {', '.join(shown)}".rstrip())


@command(
    option("kind", "KIND", ", ".join(KINDS), type=lambda word: word.replace("-", "_"), choices=KINDS),
    option("name", "NAME"),
    path("--out", "FILE", "(default: NAME.py)"),
)
def new_plugin(args: Namespace) -> None:
    """Write a small plugin that works, to start your own from."""
    from givekws.authoring.templates import write_plugin

    file = args.out or Path(f"{args.name}.py")
    log.info(write_plugin(args.kind, args.name, file))
    print(file)


@command(
    option("what", "FILE | KIND [NAME]", "(default: every plugin that needs no options)", nargs="*"),
    option("--set", "OPTION=VALUE", "an option of the plugin", action="append", default=[]),
    path("--corpus", "DIR", "a folder for a corpus reader to read"),
    flag("--traceback", "show where each failure arose"),
)
def check_plugin(args: Namespace) -> None:
    """Test plugins' contracts: shapes, padding, independence of the batch, gradients, saving and loading."""
    from givekws.authoring.checks import check, chosen_plugins

    failed = []
    for kind, choice in chosen_plugins(args.what, args.plugin, args.set):
        passed, fault, traceback = check(kind, choice, args.corpus)
        print(f"{kind} {choice.name}: {'FAILED' if fault else 'ok'}: {fault or ', '.join(passed)}", flush=True)
        if args.traceback:
            print(traceback, end="", flush=True)
        if fault:
            failed.append(f"the {kind} '{choice.name}' breaks its contract: {fault}")
    refuse(failed)
