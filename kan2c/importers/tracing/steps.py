"""Cuts a trace's steps down to what the outputs need, and joins sums that are parts of one."""

import collections
from dataclasses import replace

import numpy as np

from kan2c.importers.tracing.layout import blocks, components
from kan2c.importers.tracing.values import Groups, Sums, Terms
from kan2c.support.arrays import Indices

type Step = Sums | Groups


def sources_of(step: Step) -> Indices:
    return step.terms.sources if isinstance(step, Sums) else step.members.ravel()


def _only(step: Step, kept: np.ndarray) -> Step:
    """`kept` has an entry for every value."""
    if isinstance(step, Groups):
        own = kept[step.values].any(axis=1)
        return replace(step, values=step.values[own], members=step.members[own])
    own = kept[step.values]
    if own.all():
        return step
    return Sums(step.values[own], step.bias[own], step.terms.only(kept[step.terms.rows]))


def needed(steps: list[Step], outputs: Indices, count: int) -> list[Step]:
    is_needed, kept = np.zeros(count, bool), []
    is_needed[outputs] = True
    for step in reversed(steps):
        if (step := _only(step, is_needed)).values.size:
            is_needed[sources_of(step)] = True
            kept.append(step)
    return kept[::-1]


def _cost(terms: Terms) -> Indices:
    """The edges to store, and the inputs to read."""
    return np.sum([(0, 0), *((b.edges, b.patches.size) for b in blocks(terms))], axis=0)


def inlined(steps: list[Step], outputs: Indices, count: int) -> list[Step]:
    """A sum that is only added to another becomes part of it, unless that would cost weights.

    So a base term joins its splines, and a batch norm its layer; but a residual stays apart.
    """
    reads = np.bincount(np.concatenate([outputs, *map(sources_of, steps)]), minlength=count)
    owners, bias, steps = np.full(count, -1), np.zeros(count), [*steps]
    targets, factors = np.zeros(count, np.intp), np.zeros(count)
    for number, step in enumerate(steps):
        if not isinstance(step, Sums):
            continue
        terms, bias[step.values] = step.terms, step.bias
        is_part = (terms.atoms == 0) & (reads[terms.sources] == 1) & (owners[terms.sources] >= 0)
        parts = terms.only(is_part)
        targets[parts.sources], factors[parts.sources] = parts.rows, parts.weights
        earlier = np.unique(owners[parts.sources]).tolist()
        for tried in [earlier] * bool(earlier) + [[n] for n in earlier if 1 < len(earlier) <= 8]:
            own = parts.sources[np.isin(owners[parts.sources], tried)]
            own = own[np.isin(own, terms.sources)]
            if not len(own):
                continue
            lists = [each.terms for n in tried if isinstance(each := steps[n], Sums)]
            inner = Terms.joined(*(each.only(np.isin(each.rows, own)) for each in lists))
            moved = inner._replace(
                rows=targets[inner.rows], weights=inner.weights * factors[inner.rows]
            )
            joined = Terms.joined(terms.only(~np.isin(terms.sources, own)), moved)
            if (_cost(joined) <= _cost(terms) + _cost(inner)).all():
                terms = joined
                np.add.at(bias, targets[own], bias[own] * factors[own])
        steps[number], owners[step.values] = Sums(step.values, bias[step.values], terms), number
    return needed(steps, outputs, count)


def levels(steps: list[Step], count: int) -> list[list[Step]]:
    """Each as early as it can be; but sums of a step that share a source stay together."""
    depths, found = np.zeros(count, np.intp), collections.defaultdict(list)
    for step in steps:
        depths[step.values] = depths[sources_of(step)].max(initial=0) + 1
        if isinstance(step, Sums) and len(np.unique(depths[step.terms.sources])) > 1:
            values, sources, labels = components(step.terms)
            deepest = np.zeros(len(labels), np.intp)
            np.maximum.at(deepest, labels[len(values) :], depths[sources])
            depths[values] = deepest[labels[: len(values)]] + 1
        for depth in np.unique(depths[step.values]).tolist():
            found[depth].append(_only(step, depths == depth))
    return [found[depth] for depth in sorted(found)]
