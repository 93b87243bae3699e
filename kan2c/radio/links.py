"""Every kind of link, and links as plain values for files."""

import re
from dataclasses import asdict
from typing import Any

from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink
from kan2c.radio.link import Link

LINKS: list[type[Link]] = [FtnLink, BlockLink]


def links_with(name: object) -> list[type[Link]]:
    """Those that have a baseline or a closed form of this name."""
    text = name if isinstance(name, str) else ""
    return [k for k in LINKS if text in k.closed_forms or re.fullmatch(k.baselines, text)]


def link_to_plain(link: Link | None) -> dict[str, Any] | None:
    return None if link is None else {"kind": link.kind, **asdict(link)}


def link_from_plain(plain: dict[str, Any] | None) -> Link | None:
    if plain is None:
        return None
    settings = {name: value for name, value in plain.items() if name != "kind"}
    return {link.kind: link for link in LINKS}[plain["kind"]](**settings)
