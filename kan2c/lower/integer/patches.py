"""At every position, an input of a sweep's body must have the same range."""

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from kan2c.lower.integer.words import Span
from kan2c.support.arrays import Indices


def shared_spans(patches: Indices, span: Span) -> tuple[Span, Span]:
    """For the source's columns, and for the body's inputs."""
    width, size = len(span.half), len(span.half) + patches.shape[1]
    links = patches[patches >= 0], width + np.nonzero(patches >= 0)[1]
    graph = scipy.sparse.coo_array((np.ones(len(links[0])), links), (size, size))
    count, groups = scipy.sparse.csgraph.connected_components(graph, directed=False)
    of_columns, of_inputs = np.split(groups, [width])
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    padded = of_inputs[(patches < 0).any(axis=0)]
    low[padded] = high[padded] = 0
    np.minimum.at(low, of_columns, span.ends[0])
    np.maximum.at(high, of_columns, span.ends[1])
    hull = Span((low + high) / 2, ((high - low) / 2).clip(1e-30))
    return hull[of_columns], hull[of_inputs]
