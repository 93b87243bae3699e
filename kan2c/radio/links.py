"""Every kind of link, and links as plain values for files."""

import re
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from kan2c.errors import listed, require
from kan2c.radio.blocks import BlockLink
from kan2c.radio.ftn import FtnLink
from kan2c.radio.impaired import ImpairedLink
from kan2c.radio.link import Link
from kan2c.support.options import flag

LINKS: list[type[Link]] = [FtnLink, BlockLink]


def links_with(name: object) -> list[type[Link]]:
    """Those that have a baseline or a closed form of this name."""
    text = name if isinstance(name, str) else ""
    return [k for k in LINKS if text in k.closed_forms or re.fullmatch(k.baselines, text)]


def varied(link: Link, changes: Mapping[str, Any], has_pilots: bool) -> Link:
    """With these settings changed. Pilots and impairments make an FTN link complex."""
    settings, kind = asdict(link) | dict(changes), type(link)
    if kind is FtnLink and (has_pilots or changes.keys() - asdict(link).keys()):
        kind = ImpairedLink
    foreign = sorted(changes.keys() - {field.name for field in fields(kind)})
    require(not foreign, f"{listed(map(flag, foreign))} does not apply to {link}.")
    return kind(**settings)


def link_to_plain(link: Link | None) -> dict[str, Any] | None:
    return None if link is None else {"kind": link.kind, **asdict(link)}


def link_from_plain(plain: dict[str, Any] | None) -> Link | None:
    if plain is None:
        return None
    settings = {name: value for name, value in plain.items() if name != "kind"}
    return {link.kind: link for link in LINKS}[plain["kind"]](**settings)
