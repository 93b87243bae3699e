"""Tables for a terminal."""


def columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (map(str.ljust, row, widths, strict=True) for row in rows)
    return "\n".join("  " + "   ".join(cells).rstrip() for cells in padded)
