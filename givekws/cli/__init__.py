"""The `givekws` command: reads arguments, calls the library and prints."""

import logging
import os
import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Sequence

from givekws import __version__
from givekws.cli import data, decoding, encoding, plugins, recipes, scoring  # noqa: F401 (importing registers them)
from givekws.cli.arguments import COMMANDS, path
from givekws.errors import UserError
from givekws.utils.process import tune_process


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    launching = words[:1] in (["run-local"], ["run-slurm"])  # the words are another program's
    arguments = build_parser().parse_args(words if launching else [_dashed(word) for word in words])
    terminal, logger = logging.StreamHandler(), logging.getLogger("givekws")
    terminal.setLevel(logging.INFO)
    logger.setLevel(logging.DEBUG)  # a log file gets every step
    logger.addHandler(terminal)
    tune_process(searching=arguments.run in (decoding.spot, decoding.search))
    try:
        if arguments.plugin:
            from givekws.registry import load_plugins

            load_plugins(arguments.plugin)
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except UserError as error:
        return _fail(error)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        print("givekws: interrupted. Finished work is kept.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(terminal)
    return 0


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "givekws", description="Audio-visual query-by-example keyword spotting.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"givekws {__version__}")
    path("--plugin", "FILE", "a file of plugins", action="append", default=[])(parser)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (run, arguments, texts) in COMMANDS.items():
        described, usage = texts.get("description", run.__doc__), texts.get("usage")
        sub = subparsers.add_parser(name, help=run.__doc__, description=described, usage=usage, allow_abbrev=False)
        sub.set_defaults(run=run)
        for add in (*arguments, path("--plugin", "FILE", "a file of plugins", action="append", default=SUPPRESS)):
            add(sub)
    return parser


def _fail(message: object) -> int:
    print(f"givekws: error: {message}", file=sys.stderr)
    return 1


def _dashed(word: str) -> str:
    """As in Kaldi, `--train_config` is `--train-config`."""
    option, equals, value = word.partition("=")
    return option.replace("_", "-") + equals + value if word.startswith("--") else word
