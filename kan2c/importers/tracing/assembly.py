"""From a trace's steps to the nodes of a network."""

import collections
from dataclasses import replace

import numpy as np

from kan2c.importers.tracing import steps as stepping
from kan2c.importers.tracing.layout import Block, blocks, merged
from kan2c.importers.tracing.steps import Step
from kan2c.importers.tracing.terms import TermMaker
from kan2c.importers.tracing.values import Groups, Sums, Terms, Values
from kan2c.ir.network import Network
from kan2c.ir.nodes import Body, Edges, Gather, Map, Node, Sweep
from kan2c.ir.rewrites import fold_affine
from kan2c.support.arrays import Float64, Indices

_COLUMN_BITS = 24


def assembled(values: Values, elements: Indices) -> Network:
    outputs = values.held(elements)
    steps = stepping.needed(values.steps, outputs, values.count)
    steps = stepping.inlined(steps, outputs, values.count)
    maker = TermMaker(values.algebra.atoms)
    steps = [part for step in steps for part in _with_bases_held(step, values, maker)]
    assembly = _Assembly(values, maker)
    for level in stepping.levels(steps, values.count):
        assembly.add_level(level)
    assembly.gathered(assembly.places[outputs])
    network = Network(len(values.inputs), tuple(assembly.nodes))
    return fold_affine(network) if len(network.nodes) > 1 else network


def _with_bases_held(step: Step, values: Values, maker: TermMaker) -> list[Step]:
    """Splines of tanh(x), say, are splines of a value that holds tanh(x)."""
    if not isinstance(step, Sums):
        return [step]
    terms, algebra = step.terms, values.algebra
    numbers, which = np.unique(terms.atoms, return_inverse=True)
    bases = np.array([algebra.atoms[n].base.number for n in numbers.tolist()], np.intp)[which]
    if not (bases.any() and (moves := (bases > 0) & maker.in_pieces(terms)).any()):
        return [step]
    keys, of_key = np.unique(terms.sources[moves] << 32 | bases[moves], return_inverse=True)
    held = values.new(len(keys))
    numbers, which = np.unique(terms.atoms[moves], return_inverse=True)
    atoms = np.array([algebra.in_its_base(algebra.atoms[n]).number for n in numbers.tolist()])
    moved = terms.only(moves)._replace(sources=held[of_key], atoms=atoms[which])
    holding = Terms(held, keys >> 32, keys & 0xFFFFFFFF, np.ones(len(keys)))
    rest = replace(step, terms=Terms.joined(terms.only(~moves), moved))
    return [Sums(held, np.zeros(len(keys)), holding), rest]


class _Assembly:
    """A place is a node's value and then a column of it, in one integer."""

    def __init__(self, values: Values, maker: TermMaker) -> None:
        self.nodes: list[Node] = []
        self.places, self._bias = np.zeros(values.count, np.intp), np.zeros(values.count)
        self.places[values.inputs], self._maker = np.arange(len(values.inputs)), maker

    def _add(self, node: Node, source: int, values: Indices | None = None) -> int:
        self.nodes.append(replace(node, sources=(source,)))
        if values is not None:
            self.places[values.ravel()] = len(self.nodes) << _COLUMN_BITS | np.arange(values.size)
        return len(self.nodes)

    def gathered(self, places: Indices) -> int:
        sources, parts = np.unique(places >> _COLUMN_BITS, return_inverse=True)
        self.nodes.append(Gather.of(places % (1 << _COLUMN_BITS), 0, parts, sources.tolist()))
        return len(self.nodes)

    def _add_at(self, body: Body, patches: Indices, values: Indices) -> int:
        if len(patches) == 1:
            return self._add(body, self.gathered(patches[0]), values)
        read = np.unique(patches[patches >= 0])
        if (source := int(read[0]) >> _COLUMN_BITS) == read[-1] >> _COLUMN_BITS:
            columns = patches % (1 << _COLUMN_BITS)
        else:
            source, columns = self.gathered(read), read.searchsorted(patches)
        return self._add(Sweep(np.where(patches < 0, -1, columns), body), source, values)

    def add_level(self, steps: list[Step]) -> None:
        """None of these reads another, so alike ones can share a node."""
        alike = collections.defaultdict(list)
        for step in steps:
            if isinstance(step, Groups):
                kind = step.body.describe(), step.members.shape[1], getattr(step.body, "epsilon", 0)
                alike[kind].append(step)
        for groups in alike.values():
            members = self.places[np.vstack([each.members for each in groups])]
            self._add_at(groups[0].body, members, np.vstack([each.values for each in groups]))
        scalings, others = list[Terms](), list[Terms]()
        for step in (step for step in steps if isinstance(step, Sums)):
            self._bias[step.values] = step.bias
            terms = step.terms._replace(sources=self.places[step.terms.sources])
            if len(constants := np.setdiff1d(step.values, terms.rows)):
                source = self.gathered(np.zeros(1, np.intp))
                self._add(Edges(1, self._bias[constants], ()), source, constants)
            is_scaling = not terms.atoms.any() and np.diff(terms.rows).all()
            (scalings if is_scaling and len(terms.rows) else others).append(terms)
        for terms in scalings:
            terms = terms.only(terms.sources.argsort(kind="stable"))
            scaling = Map(terms.weights, self._bias[terms.rows])
            self._add(scaling, self.gathered(terms.sources), terms.rows)
        for block in merged(blocks(Terms.joined(*others))) if others else ():
            self._add_block(block)

    def _add_block(self, block: Block) -> None:
        (positions, outputs), inputs = block.values.shape, block.patches.shape[1]
        layer = Edges(inputs, np.zeros(outputs), self._maker.terms(block.terms, inputs, outputs))
        # Padding reads a zero where the module reads nothing, which the bias makes up for.
        with np.errstate(all="ignore"):
            at_zero = layer.edge_values(np.zeros((1, inputs)))[0]
        is_padded = block.patches < 0
        if not np.isfinite(at_zero[is_padded.any(axis=0)]).all():
            return self._add_unpadded(block)
        at_zero = np.where(is_padded.any(axis=0)[:, None], at_zero, 0)
        bias = self._bias[block.values] - is_padded @ at_zero
        layer = replace(layer, bias=bias[is_padded.sum(axis=1).argmin()])
        source = self._add_at(_as_map(layer) or layer, block.patches, block.values)
        rest: Float64 = bias - layer.bias
        if (np.abs(rest) > 3e-7 * (np.abs(at_zero).sum(axis=0) + np.abs(layer.bias))).any():
            self._add(Map(np.ones(positions * outputs), rest.ravel()), source, block.values)
        return None

    def _add_unpadded(self, block: Block) -> None:
        masks, kinds = np.unique(block.patches >= 0, axis=0, return_inverse=True)
        for kind, mask in enumerate(masks):
            terms = block.terms.only(mask[block.terms.sources])
            terms = terms._replace(sources=(mask.cumsum() - 1)[terms.sources])
            own = kinds == kind
            self._add_block(Block(block.values[own], block.patches[own][:, mask], terms))


def _as_map(layer: Edges) -> Map | None:
    if (layer.inputs, layer.outputs, len(layer.terms)) != (1, 1, 1) or not (base := layer.base):
        return None
    return Map(base.weights[0], layer.bias, base.function)
