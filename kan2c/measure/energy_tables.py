"""Energy results as rows of text, and as a plot."""

from typing import TYPE_CHECKING, Any

from kan2c.support.figures import add_legend, new_figure

if TYPE_CHECKING:
    from kan2c.measure.energy import Energy
    from kan2c.measure.traces import TraceEnergy

_PREFIXES = [(1.0, ""), (1e-3, "m"), (1e-6, "u"), (1e-9, "n"), (1e-12, "p")]


def quantity(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    scale, prefix = next((each for each in _PREFIXES if abs(value) >= each[0]), _PREFIXES[0])
    return f"{value / scale:.4g} {prefix}{unit}"


def energy_rows(energy: Energy) -> list[list[str]]:
    """Headings, then a row for each system. Empty columns are left out."""
    source = energy.systems[0].energy_is
    headings = ["System", "Code", "Time", f"Energy ({source})", "A bit", "Mean power"]
    headings += ["Peak power", "Spread", "Instructions"]
    rows = [
        [
            *(s.system, s.code, quantity(s.seconds_per_inference, "s")),
            *(quantity(joules, "J") for joules in (s.joules_per_inference, s.joules_per_bit)),
            *(quantity(watts, "W") for watts in (s.mean_watts, s.peak_watts)),
            f"{s.spread:.1%}",
            f"{s.instructions:,.0f} on {s.instructions_on}" if s.instructions else "",
        ]
        for s in energy.systems
    ]
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def energy_notes(energy: Energy) -> list[str]:
    idle = f"Measured by {energy.meter}. Idle power is {quantity(energy.idle_watts, 'W')}"
    return [f"{idle}, and is not subtracted."] * bool(energy.meter) + list(energy.notes)


def trace_rows(trace: TraceEnergy) -> list[list[str]]:
    rows = [
        ["Windows", f"{trace.windows:,}"],
        ["Energy (measured)", f"{quantity(trace.joules_per_inference, 'J')}, idle not subtracted"],
        ["Time", quantity(trace.seconds_per_inference, "s")],
        ["Mean power", quantity(trace.mean_watts, "W")],
        ["Peak power", quantity(trace.peak_watts, "W")],
        ["Idle power", quantity(trace.idle_watts, "W")],
        ["Spread", "" if trace.spread is None else f"{trace.spread:.1%}"],
    ]
    return [row for row in rows if row[1]]


def power_figure(energy: Energy) -> Any:
    figure = new_figure(7, 4)
    axes = figure.subplots()
    lines = [axes.plot(*zip(*s.watts_over_time, strict=True), ".-")[0] for s in energy.systems]
    lines.append(axes.axhline(energy.idle_watts, color="grey", linestyle="--"))
    add_legend(axes, lines, [*(s.system for s in energy.systems), "idle"])
    axes.set(xlabel="Time (s)", ylabel="Power (W)", ylim=(0, None))
    axes.set_title(f"Measured by {energy.meter}", parse_math=False)
    return figure
