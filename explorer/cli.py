"""The command line. Each command imports what it needs, so that `--help` is instant."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import explorer as ex
from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.load_arguments import FILE_ARGUMENTS

if TYPE_CHECKING:
    from explorer.data.dataset import Dataset
    from explorer.pipeline import Pipeline

_PROGRAM = "augmentation-explorer"
_MOST_PROBLEMS = 10
_DATA_HELP = "a folder, an annotation file, a quoted glob, or tfds:NAME"
_COMMANDS = {
    "export": "write a standalone tf.data module and its index",
    "preview": "write a sheet of augmented samples as an image",
    "check": "list a dataset's problems; the exit status is 1 if there are any",
    "pack": "write a dataset as TFRecord shards",
}
_PLACEHOLDERS = {"path": "PATH", "names": "FILE", "number": "N"}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 fine, 1 problems found by `check`, 2 wrong input, 130 interrupted."""
    words = list(sys.argv[1:] if argv is None else argv)
    use_plain_warnings()
    try:
        arguments = _parse(words)
        status = arguments.run(arguments) or 0
        sys.stdout.flush()
        return status
    except ExplorerError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def use_plain_warnings() -> None:
    """Shows this package's warnings as one line each, without a source location."""
    usual = warnings.formatwarning

    def plain(message: Warning | str, category: type[Warning], *where: Any, **named: Any) -> str:
        if issubclass(category, ExplorerWarning):
            return f"warning: {message}\n"
        return usual(message, category, *where, **named)

    warnings.formatwarning = plain  # type: ignore[assignment]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise ExplorerError(f"{message}. See {self.prog} --help.")


def _parse(words: list[str]) -> argparse.Namespace:
    # DATA and a command's name share the first place, which subparsers cannot express.
    is_command = bool(words) and words[0] in _COMMANDS
    parser = _command_parser(words[0]) if is_command else _launch_parser()
    arguments, extra = parser.parse_known_args(words[1:] if is_command else words)
    if extra and extra[0].startswith("-"):
        parser.error(f"there is no option {extra[0]}")
    if extra:
        commands = "" if is_command else f", or start with a command: {', '.join(_COMMANDS)}"
        parser.error(
            f"{extra[0]!r} follows the DATA {arguments.data!r}. "
            f"Give one DATA, with quotes around a glob{commands}"
        )
    return arguments


def _launch_parser() -> _Parser:
    commands = "\n".join(f"  {name:9}{summary}" for name, summary in _COMMANDS.items())
    parser = _Parser(
        prog=_PROGRAM,
        usage="%(prog)s [DATA] [options]\n       %(prog)s COMMAND DATA [options]",
        description="Tune image augmentation live in JupyterLab and export it as a tf.data module.",
        epilog=f"commands, each with its own --help:\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=_launch)
    parser.add_argument("data", metavar="DATA", nargs="?", help=f"{_DATA_HELP} (default: samples)")
    parser.add_argument("--version", action="version", version=f"{_PROGRAM} {ex.__version__}")
    _add_pipeline_options(parser, required=False)
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--port", metavar="N", type=_port, help="default: 8888, or a free one")
    _add_load_options(parser)
    return parser


def _command_parser(command: str) -> _Parser:
    parser = _Parser(prog=f"{_PROGRAM} {command}", description=_COMMANDS[command])
    parser.add_argument("data", metavar="DATA", help=_DATA_HELP)
    runners = {"export": _export, "preview": _preview, "check": _check, "pack": _pack}
    parser.set_defaults(run=runners[command])
    if command in ("export", "preview"):
        _add_pipeline_options(parser, required=True)
    if command == "check":
        parser.add_argument("--json", action="store_true", help="print the report as JSON")
    else:
        output = {"export": "pipeline.py", "preview": "sheet.png", "pack": "FOLDER"}[command]
        parser.add_argument("-o", dest="output", metavar=output, required=True, help="the output")
        parser.add_argument("--overwrite", action="store_true", help="replace existing output")
    _add_load_options(parser)
    return parser


def _add_pipeline_options(parser: _Parser, *, required: bool) -> None:
    group = parser.add_mutually_exclusive_group(required=required)
    group.add_argument("--preset", metavar="NAME", help="a built-in pipeline, such as detection")
    group.add_argument("--config", metavar="FILE", help="a saved pipeline or an exported module")


def _add_load_options(parser: _Parser) -> None:
    group = parser.add_argument_group("reading DATA")
    for name, argument in FILE_ARGUMENTS.items():
        choices = ", ".join(repr(value) for value in argument.values if value)
        group.add_argument(
            _flag(name),
            metavar=_PLACEHOLDERS.get(argument.takes, "NAME"),
            type=int if argument.takes == "number" else str,
            help=f"{argument.does}: {choices}" if choices else argument.does,
        )
        if off := argument.values.get(False):
            group.add_argument(
                _flag(f"no_{name}"), dest=name, action="store_const", const=False, help=off
            )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 65535")
    return int(text)


def _load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in FILE_ARGUMENTS}
    return {name: value for name, value in given.items() if value is not None}


def _data(arguments: argparse.Namespace) -> Dataset:
    """Loads DATA and says what was guessed or left out, since no app is there to show it."""
    data = ex.load(arguments.data, **_load_options(arguments))
    lines = [f"note: {note}" for note in data.notes]
    lines += [f"warning: {problem}" for problem in data.problems[:_MOST_PROBLEMS]]
    if (rest := len(data.problems) - _MOST_PROBLEMS) > 0:
        lines.append(f"warning: and {rest:,} more. See {_PROGRAM} check.")
    sys.stderr.writelines(line + "\n" for line in lines)
    return data


def _pipeline(arguments: argparse.Namespace) -> Pipeline:
    if arguments.preset is not None:
        return ex.preset(arguments.preset)
    return ex.Pipeline.load(arguments.config)


def _launch(arguments: argparse.Namespace) -> None:
    from explorer.launcher.working_copy import Request, choose_working_copy

    options = _load_options(arguments)
    if options and arguments.data is None:
        raise ExplorerError(f"{_flag(next(iter(options)))} says how to read DATA. Give DATA too.")
    copy = choose_working_copy(Request(arguments.data, options, arguments.preset, arguments.config))

    from explorer.launcher.server import serve

    serve(copy, port=arguments.port, open_browser=not arguments.no_browser)


def _export(arguments: argparse.Namespace) -> None:
    pipeline, data = _pipeline(arguments), _data(arguments)
    module = ex.export(pipeline, arguments.output, data, overwrite=arguments.overwrite)
    index = module.with_suffix(".index.jsonl")
    print(f"Wrote {module}" if data.source_hint else f"Wrote {module} and {index}")


def _preview(arguments: argparse.Namespace) -> None:
    from explorer.diagnostics.sheet import contact_sheet

    pipeline, data = _pipeline(arguments), _data(arguments)
    contact_sheet(pipeline, data, arguments.output, overwrite=arguments.overwrite)
    print(f"Wrote {arguments.output}")


def _check(arguments: argparse.Namespace) -> int:
    from explorer.diagnostics.check import run

    return run(arguments.data, arguments.json, **_load_options(arguments))


def _pack(arguments: argparse.Namespace) -> None:
    data = _data(arguments)
    ex.pack(data, arguments.output, overwrite=arguments.overwrite)
    print(f"Packed {len(data)} samples into {arguments.output}")
