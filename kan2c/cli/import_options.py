"""Options for what a checkpoint does not say, shared by the commands that read one."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _parsed(parse: Callable[[str], Any], example: str) -> Callable[..., Any]:
    def convert(_context: click.Context, _parameter: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else parse(text)
        except ValueError:
            raise click.BadParameter(f"write it as {example}") from None

    return convert


def _numbers(kind: type) -> Callable[..., Any]:
    def parse(text: str) -> list[Any]:
        return [kind(item) for item in text.strip("[] ").replace(",", " ").split()]

    return _parsed(parse, "numbers with commas between them, such as 1,4,5")


def _scaling(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, metavar="A[,B...]", callback=_numbers(float), help=help)


def import_options(command: Command) -> Command:
    options = [
        click.option("--key", help="Which KAN, where a file holds several or holds more."),
        click.option("--base", metavar="NAME", help="Base function: silu, identity, zero, gelu..."),
        click.option("--rbf-width", type=float, help="FastKAN's denominator."),
        click.option(
            "--layer-norm/--no-layer-norm", default=None, help="Whether FastKAN was run with it."
        ),
        click.option(
            "--mult-arity",
            metavar="N|LISTS",
            callback=_parsed(json.loads, "2, or as lists such as [[],[2,3],[]]"),
            help="pykan's mult_arity, for a bare state_dict with product nodes.",
        ),
        click.option(
            "--columns",
            metavar="I,J...",
            callback=_numbers(int),
            help="The input columns that the model takes, from 0 (pykan's input_id).",
        ),
        click.option("--inputs", type=int, help="How many columns a whole input row has."),
        _scaling("--input-mean", "The model sees (x - mean) / std."),
        _scaling("--input-std", "One number, or one for each column."),
        _scaling("--output-mean", "The code returns y * std + mean."),
        _scaling("--output-std", "One number, or one for each output."),
    ]
    for option in reversed(options):
        command = option(command)
    return command
