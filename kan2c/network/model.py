"""A network together with where it came from."""

from dataclasses import dataclass

from kan2c.network.layers import Network
from kan2c.options import ImportOptions


@dataclass(frozen=True)
class Model:
    network: Network
    source: str  # a file's or a class's name, never a path
    from_file: bool
    library: str
    options: ImportOptions
    assumptions: tuple[str, ...]  # what the source did not say, with the option for each
