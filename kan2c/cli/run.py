"""`kan2c run`."""

from typing import Any

import click

import kan2c
from kan2c.cli.parameters import format_option, given, overwrite_option
from kan2c.errors import printable
from kan2c.support.choices import MODULATIONS


@click.command()
@click.argument("directory", metavar="DIR")
@click.argument("capture")
@click.option(
    "-o", "--output", metavar="FILE", help=".npy, or else raw.  [default: CAPTURE_bits.npy]"
)
@format_option
@click.option("--gain", type=float, help="For the samples.  [default: to the model's level]")
@click.option(
    "--modulation",
    type=click.Choice(list(MODULATIONS)),
    help="[default: the model's QAM, or by what Q holds]",
)
@click.option(
    "--pilots", metavar="BITS", help="The bits of the first symbols, for an adaptive folder."
)
@click.option("--soft", is_flag=True, help="Write log P(0) / P(1) in place of bits.")
@click.option("--force", is_flag=True, help="Decode what does not fit the constellation or lock.")
@overwrite_option("the output if it exists")
def run(directory: str, capture: str, **options: Any) -> None:
    """Detect or decode a SigMF, WAV, .npy or raw recording of symbol-rate samples."""
    result = kan2c.run(directory, capture, **given(options))
    click.echo(f"Wrote {result.count:,} {result.unit} to {printable(result.output, 500)}")
    if result.gain is not None:
        click.echo(f"The gain was {result.gain:.6g}, and {result.saturated:,} values saturated.")
    for note in result.notes:
        click.echo(note)
