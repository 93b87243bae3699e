"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import json
from dataclasses import asdict
from typing import Any

import click

import kan2c
from kan2c.cli import summaries
from kan2c.cli.ber import ber
from kan2c.cli.import_options import import_options
from kan2c.cli.parameters import COUNT, given, json_option
from kan2c.cli.simplify import prune, symbolic
from kan2c.cli.train import train
from kan2c.errors import Kan2cError, printable
from kan2c.targets import TARGETS

_epsilon_option = click.option(
    "--epsilon", type=float, help="The error that Q allows.  [default: 0.01]"
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Kan2cError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(kan2c.__version__, prog_name="kan2c")
def main() -> None:
    """Compile trained Kolmogorov-Arnold networks to C and NumPy that agree bit for bit."""


main.add_command(train)
main.add_command(ber)
main.add_command(prune)
main.add_command(symbolic)


@main.command()
@click.argument("model")
@click.option("-o", "--output", metavar="DIR", help="Where to write.  [default: compiled/NAME]")
@click.option("--name", help="Prefix of the files and C symbols.  [default: from MODEL]")
@click.option(
    "--precision",
    type=click.Choice(["float32", "int16", "int8"]),
    help="[default: the cheapest for a radio model, else float32]",
)
@click.option(
    "--budget",
    type=float,
    help="The error allowed: a radio model's share of extra errors [0.05], a classifier's of "
    "changed decisions [0.01], else that of the output's range [int16 0.005, int8 0.05].",
)
@click.option(
    "--target", type=click.Choice(list(TARGETS)), help="What to tune for.  [default: host]"
)
@click.option(
    "--lowering",
    type=click.Choice(["auto", "score"]),
    help="auto picks the forms; score gives each edge exactly its Q linear pieces.",
)
@click.option(
    "--calibrate", metavar="DATA", help="Input rows, for the ranges of integers and of Q."
)
@_epsilon_option
@import_options
def compile(model: str, output: str | None, name: str | None, **options: Any) -> None:
    """Turn a kan2c model, or a pykan, efficient-kan or FastKAN checkpoint into C and NumPy."""
    compiled = kan2c.compile(model, output, name=name, **given(options))
    click.echo(summaries.compilation(compiled.report, model, compiled.directory))


@main.command()
@click.argument("model")
@click.argument("directory", metavar="DIR")
@click.option(
    "--data",
    metavar="FILE",
    help="The model's own inputs and outputs: x and y in an .npz, or side by side in .npy or CSV. "
    "For integer code, inputs alone will do.",
)
@click.option("--trials", type=COUNT, help="Symbols or blocks for a radio model to decide.")
def verify(model: str, directory: str, data: str | None, trials: int | None) -> None:
    """Build the C in DIR, and check it against NumPy and against MODEL."""
    verification = kan2c.verify(model, directory, data, trials)
    click.echo(verification)
    if not verification:
        failed = [check.name for check in verification.checks if not check.passed]
        raise Kan2cError(f"verification failed: {'; '.join(failed)}.")


@main.command()
@click.argument("model")
@click.option("--data", metavar="FILE", help="Input rows, for the ranges that Q is taken on.")
@_epsilon_option
@click.option("--grid-interval", is_flag=True, help="Take Q on each grid, as the paper does.")
@click.option("--plot", metavar="FILE", help="Draw the edges, as .png or .svg.")
@json_option
@import_options
def inspect(model: str, as_json: bool, **options: Any) -> None:
    """Show a model's layers, what has to be assumed, its score and its cost."""
    facts = kan2c.inspect(model, **given(options))
    click.echo(json.dumps(facts, indent=2) if as_json else summaries.inspection(facts))


@main.command()
@click.argument("directories", metavar="DIR...", nargs=-1, required=True)
@click.option("--rows", type=int, help="Batch size.  [default: up to 16384]")
@click.option("--seconds", default=0.3, show_default=True, help="Time spent on each figure.")
@json_option
def bench(directories: tuple[str, ...], rows: int | None, seconds: float, as_json: bool) -> None:
    """Time compiled folders on one thread."""
    results = {directory: kan2c.bench(directory, rows, seconds) for directory in directories}
    if as_json:
        click.echo(
            json.dumps({d: [*map(asdict, timings)] for d, timings in results.items()}, indent=2)
        )
        return
    for directory, timings in results.items():
        click.echo(
            f"{printable(directory, 500)}\n  {'':28}{'rows a call':>12}{'ns a row':>14}  spread"
        )
        for t in timings:
            click.echo(f"  {t.interface:28}{t.rows:12,}{t.ns_per_row:14,.1f}{t.spread:8.0%}")
