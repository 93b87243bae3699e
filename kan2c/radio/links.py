"""Links as plain values, for files."""

from dataclasses import asdict
from typing import Any

from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink

Link = FtnLink | BlockLink


def link_to_plain(link: Link | None) -> dict[str, Any] | None:
    if link is None:
        return None
    return {"kind": "ftn" if isinstance(link, FtnLink) else "block", **asdict(link)}


def link_from_plain(plain: dict[str, Any] | None) -> Link | None:
    if plain is None:
        return None
    settings = {name: value for name, value in plain.items() if name != "kind"}
    return FtnLink(**settings) if plain["kind"] == "ftn" else BlockLink(**settings)
