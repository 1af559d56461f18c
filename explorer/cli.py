"""The command line. Each command imports what it needs, so that `--help` is instant."""

from __future__ import annotations

import argparse
import ast
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from pathlib import Path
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
    "export": "write a standalone tf.data package with the index of DATA",
    "preview": "write a sheet of augmented samples as an image",
    "check": "list a dataset's problems; the exit status is 1 if there are any",
    "scan": "say what a pipeline does to DATA; the exit status is 1 if it fails on a sample",
    "statistics": "give the training split's mean and std, class counts and sizes",
    "trials": "say which steps help, by short training runs; the exit status is 1 if one fails",
    "sensitivity": "say where a trained model breaks; the exit status is 1 if a value fails",
    "pack": "write a dataset as TFRecord shards",
    "audit": "check your own augmentation; the exit status is 1 if there are findings",
}
_REPORTS = ("scan", "statistics", "trials", "sensitivity")
# The arguments of `ex.audit`, each with an example.
_AUDIT_OPTIONS = {
    "box_format": "rel_yxyx",
    "output_box_format": "xywh",
    "keypoint_format": "rel_xy",
    "roles": "image,boxes,labels",
    "layout": "keras",
    "targets": "boxes,mask",
    "pixels": "unit",
    "padding": "True",
    "flip_pairs": "'[(1, 2), (3, 4)]'",
    "sizes": "'[(480, 640)]'",
    "labels": "1,2,90",
    "mask_ids": "'{1: 0, 2: 1}'",
    "ignore_id": "255",
    "draws": "100",
}
_PLACEHOLDERS = {"path": "PATH", "names": "FILE", "number": "N"}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 fine, 1 problems or findings, 2 wrong input, 130 or 143 stopped."""
    words = list(sys.argv[1:] if argv is None else argv)
    use_plain_warnings()
    try:
        arguments = _parse(words)
        if arguments.run not in (_launch, _audit, _trials, _sensitivity):  # the user's own code
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        with nullcontext() if arguments.run is _launch else _sigterm_as_interrupt():
            status = arguments.run(arguments) or 0
        sys.stdout.flush()
        return status
    except ExplorerError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        return 128 + (signal.SIGTERM if stop.args == (signal.SIGTERM,) else signal.SIGINT)
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Turns SIGTERM into KeyboardInterrupt, so that temporary files are still removed."""

    received = []

    def interrupt(number: int, _: object) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt(number)

    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    usual = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:  # perhaps a new one, after a command has printed what it had
        raise KeyboardInterrupt(*received[:1]) from None
    finally:
        signal.signal(signal.SIGTERM, usual)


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
    if extra and "data" not in arguments:
        parser.error(f"{extra[0]!r} follows {arguments.function!r}. Give one MODULE:FUNCTION")
    if extra:
        commands = "" if is_command else f", or start with a command: {', '.join(_COMMANDS)}"
        parser.error(
            f"{extra[0]!r} follows the DATA {arguments.data!r}. "
            f"Give one DATA, with quotes around a glob{commands}"
        )
    return arguments


def _launch_parser() -> _Parser:
    commands = "\n".join(f"  {name:13}{summary}" for name, summary in _COMMANDS.items())
    parser = _Parser(
        prog=_PROGRAM,
        usage="%(prog)s [DATA] [options]\n       %(prog)s COMMAND DATA [options]\n"
        "       %(prog)s audit MODULE:FUNCTION [options]",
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
    if command == "audit":
        return _with_audit_options(parser)
    parser.add_argument("data", metavar="DATA", help=_DATA_HELP)
    runners = {"export": _export, "preview": _preview, "check": _check, "pack": _pack}
    runners |= {"scan": _scan, "statistics": _statistics}
    runners |= {"trials": _trials, "sensitivity": _sensitivity}
    parser.set_defaults(run=runners[command])
    if command in ("export", "preview", "scan", "trials", "sensitivity"):
        _add_pipeline_options(parser, required=True)
    if command in ("trials", "sensitivity"):
        _add_model_options(parser, command)
    if command in ("check", *_REPORTS):
        parser.add_argument("--json", action="store_true", help="print the report as JSON")
    if command in _REPORTS:
        parser.add_argument("--samples", metavar="N", type=int, help="only so many, at random")
        if command == "scan":
            parser.add_argument("--eval", action="store_true", help="the steps of evaluation")
        parser.add_argument("-o", dest="output", metavar="plots.png", help="save the plots too")
        parser.add_argument("--overwrite", action="store_true", help="replace existing output")
        _add_split_options(parser)
    elif command != "check":
        output, meaning = {
            "export": ("NAME", "a package, such as my_pipeline; NAME.py gives one file"),
            "preview": ("sheet.png", "the output"),
            "pack": ("FOLDER", "the output"),
        }[command]
        parser.add_argument("-o", dest="output", metavar=output, required=True, help=meaning)
        parser.add_argument("--overwrite", action="store_true", help="replace existing output")
        if command != "preview":
            about = "replace it even if classes get other labels, or trained samples are scored"
            parser.add_argument("--afresh", action="store_true", help=about)
        _add_split_options(parser)
    _add_load_options(parser)
    return parser


def _with_audit_options(parser: _Parser) -> _Parser:
    parser.set_defaults(run=_audit)
    parser.add_argument(
        "function", metavar="MODULE:FUNCTION", help="such as train.data:augment, or data.py:augment"
    )
    parser.add_argument(
        "--like",
        metavar="MODULE:NAME",
        help="the dataset that it is mapped over, or a function that returns it",
    )
    parser.add_argument("-o", dest="output", metavar="report.png", help="save the pictures too")
    parser.add_argument("--overwrite", action="store_true", help="replace existing output")
    group = parser.add_argument_group("the arguments of ex.audit, as words or Python literals")
    for name, example in _AUDIT_OPTIONS.items():
        group.add_argument(_flag(name), metavar="VALUE", type=_literal, help=f"such as {example}")
    return parser


def _literal(text: str) -> Any:
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text)
    return tuple(word.strip() for word in text.split(",")) if "," in text else text


def _add_pipeline_options(parser: _Parser, *, required: bool) -> None:
    group = parser.add_mutually_exclusive_group(required=required)
    group.add_argument("--preset", metavar="NAME", help="a built-in pipeline, such as detection")
    group.add_argument(
        "--config", metavar="PATH", help="a saved pipeline, or an exported package or module"
    )


def _add_model_options(parser: _Parser, command: str) -> None:
    code = "MODULE:NAME"
    if command == "trials":
        about = "your function that builds and compiles a Keras model (default: a small network)"
        parser.add_argument("--make-model", metavar=code, help=about)
        parser.add_argument("--epochs", metavar="N", type=int, help="of each run (default: 5)")
        parser.add_argument("--seeds", metavar="N", type=int, help="repeats (default: 3)")
    else:
        group = parser.add_mutually_exclusive_group(required=True)
        group.add_argument("--model", metavar="model.keras", help="loaded in Keras's safe mode")
        about = "your model, or your function of a batch of images"
        group.add_argument("--predict", metavar=code, help=about)
    parser.add_argument("--metric", metavar=code, help="your function of targets and predictions")


def _add_split_options(parser: _Parser) -> None:
    group = parser.add_argument_group("setting training samples aside")
    for name in ("val", "test"):
        group.add_argument(
            f"--{name}", metavar="SHARE", type=float, help=f"a new {name} split, such as 0.2"
        )
    group.add_argument("--split-seed", metavar="N", type=int, help="chooses them (default: 0)")
    group.add_argument("--stratify", action="store_true", help="exact shares of each class")
    group.add_argument("--keep", metavar="EXPORT", help="its samples keep their splits")


def _add_load_options(parser: _Parser) -> None:
    group = parser.add_argument_group("reading DATA")
    for name, argument in FILE_ARGUMENTS.items():
        choices = ", ".join(repr(value) for value in argument.values if value)
        if True in argument.values:
            group.add_argument(_flag(name), action="store_const", const=True, help=argument.does)
        else:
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
    val, test, seed = arguments.val, arguments.test, arguments.split_seed
    if (seed is not None or arguments.stratify) and val is None and test is None:
        flag = "--stratify" if arguments.stratify else "--split-seed"
        raise ExplorerError(f"{flag} chooses the samples for --val or --test. Give one too.")
    data = ex.load(arguments.data, **_load_options(arguments))
    if val is not None or test is not None or arguments.keep is not None:
        options = {"seed": seed or 0, "stratify": arguments.stratify, "keep": arguments.keep}
        data = data.with_splits(val or 0.0, test or 0.0, **options)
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


def _pipeline_as_it_trains(arguments: argparse.Namespace) -> Pipeline:
    from explorer.exporting.saving import refuse_edited_recipe

    if arguments.config is not None:
        refuse_edited_recipe(arguments.config)
    return _pipeline(arguments)


def _launch(arguments: argparse.Namespace) -> None:
    from explorer.launcher.working_copy import Request, choose_working_copy

    options = _load_options(arguments)
    if options and arguments.data is None:
        raise ExplorerError(f"{_flag(next(iter(options)))} says how to read DATA. Give DATA too.")
    copy = choose_working_copy(Request(arguments.data, options, arguments.preset, arguments.config))

    from explorer.launcher.server import serve

    serve(copy, port=arguments.port, open_browser=not arguments.no_browser)


def _export(arguments: argparse.Namespace) -> None:
    from explorer.data.exports import index_path
    from explorer.exporting.writing import usage_lines

    pipeline, data = _pipeline_as_it_trains(arguments), _data(arguments)
    path = ex.export(pipeline, arguments.output, data, arguments.overwrite, afresh=arguments.afresh)
    print(f"Wrote {path}" if data.source_hint else f"Wrote {path} and {index_path(path)}")
    print(f"\n{usage_lines(path, pipeline, data)}")


def _preview(arguments: argparse.Namespace) -> None:
    from explorer.diagnostics.sheet import contact_sheet

    pipeline, data = _pipeline_as_it_trains(arguments), _data(arguments)
    contact_sheet(pipeline, data, arguments.output, overwrite=arguments.overwrite)
    print(f"Wrote {arguments.output}")


def _check(arguments: argparse.Namespace) -> int:
    from explorer.diagnostics.check import run

    return run(arguments.data, arguments.json, **_load_options(arguments))


def _print_report(report: Any, arguments: argparse.Namespace) -> None:
    """Prints before it saves, so that a long run is not lost to a wrong file name."""
    text, encoding = report.to_json() if arguments.json else repr(report), sys.stdout.encoding
    print(text.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8"))
    if arguments.output is not None:
        report.save(arguments.output, overwrite=arguments.overwrite)


def _data_for_report(arguments: argparse.Namespace) -> Dataset:
    from explorer.exporting.guarding import refuse_inside_data

    data = _data(arguments)
    if arguments.output is not None:
        refuse_inside_data(Path(arguments.output).expanduser(), data)
    return data


def _scan(arguments: argparse.Namespace) -> int:
    pipeline, data = _pipeline_as_it_trains(arguments), _data_for_report(arguments)
    report = ex.scan(pipeline, data, training=not arguments.eval, samples=arguments.samples)
    return _print_with_status(report, arguments)


def _print_with_status(report: Any, arguments: argparse.Namespace) -> int:
    _print_report(report, arguments)
    if not report.done:
        raise KeyboardInterrupt  # which was caught, to give what is finished
    return 1 if report.failures else 0


def _score_model(function: Callable[..., Any], arguments: argparse.Namespace) -> int:
    """Runs `ex.trials` or `ex.sensitivity` with the options that were given."""
    from explorer.diagnostics.audit.command import import_named
    from explorer.diagnostics.model.model_files import load_model

    pipeline, data = _pipeline_as_it_trains(arguments), _data_for_report(arguments)
    if not data.split_range("val"):
        raise ExplorerError("DATA has no validation split to score a model on. Add --val 0.2.")
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    options = {name: n for name, n in given.items() if name in ("epochs", "seeds", "samples")}
    names_of_code = {"make_model": "make_model", "predict": "model", "metric": "metric"}
    with redirect_stdout(sys.stderr):  # what the user's code prints is no part of the report
        for flag, name in names_of_code.items():
            if flag in given:
                options[name] = import_named(given[flag])
        if "model" in given:
            options["model"] = load_model(given["model"])
        report = function(pipeline, data, **options)
    return _print_with_status(report, arguments)


def _trials(arguments: argparse.Namespace) -> int:
    return _score_model(ex.trials, arguments)


def _sensitivity(arguments: argparse.Namespace) -> int:
    return _score_model(ex.sensitivity, arguments)


def _statistics(arguments: argparse.Namespace) -> None:
    _print_report(ex.statistics(_data_for_report(arguments), samples=arguments.samples), arguments)


def _pack(arguments: argparse.Namespace) -> None:
    data = _data(arguments)
    ex.pack(data, arguments.output, arguments.overwrite, afresh=arguments.afresh)
    print(f"Packed {len(data)} samples into {arguments.output}")


def _audit(arguments: argparse.Namespace) -> int:
    from explorer.diagnostics.audit.command import run

    given = {name: getattr(arguments, name) for name in _AUDIT_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    return run(arguments.function, arguments.like, arguments.output, arguments.overwrite, options)
