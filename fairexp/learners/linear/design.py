"""The products with the feature matrix that Newton's method needs. The intercept is the last weight."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg.blas import dsyrk

from fairexp.arrays import Floats
from fairexp.errors import FairexpError

MAX_SPARSE_DENSITY = 0.2
MAX_STORED_PAIRS = 30_000_000  # 360 MB
MAX_ROW_FOR_PAIRS = 20  # a row's pairs grow with the square of its length
MIN_COMMON_DENSITY = 0.06
MAX_COMMON_ENTRIES = 45_000_000  # 360 MB
BLOCK_ENTRIES = 2**18  # a dense block that stays in the processor's cache


class DesignMatrix:
    """The feature matrix X with an implicit intercept column, stored sparse or dense according to its density."""

    def __init__(self, features: Any) -> None:
        if not sparse.issparse(features):
            try:
                features = np.asarray(features, dtype=np.float64)
            except (TypeError, ValueError) as error:
                raise FairexpError(f"X must hold numbers only: {error}. Encode its text first.") from error
        if features.ndim != 2 or 0 in features.shape:
            raise FairexpError(f"X must have rows and columns, but its shape is {features.shape}.")
        self.rows = features.shape[0]
        self.width = features.shape[1] + 1
        if sparse.issparse(features):
            self.is_sparse = features.nnz <= MAX_SPARSE_DENSITY * self.rows * self.width
            self.matrix = (
                sparse.csr_array(features, dtype=np.float64) if self.is_sparse else features.toarray()
            )
        else:
            sample = features[:: 1 + self.rows // 200]
            self.is_sparse = np.count_nonzero(sample) <= MAX_SPARSE_DENSITY * sample.size
            self.matrix = _compressed(features) if self.is_sparse else features
        self.matrix = self.matrix.astype(np.float64, copy=False)
        self._transposed = self.matrix.T
        if not np.isfinite(self.pull_back(np.ones(self.rows))).all():
            raise FairexpError("X holds NaN or infinite values. Fill them in, or leave those rows out.")

    @property
    def entries(self) -> int:
        return int(self.matrix.size)

    def logits(self, theta: Floats) -> Floats:
        return self.matrix @ theta[:-1] + theta[-1]

    def pull_back(self, by_row: Floats) -> Floats:
        """Return X' v, of shape (width,), for a vector v of shape (rows,)."""
        return np.append(self._transposed @ by_row, by_row.sum())

    def gram_diagonal(self, weights: Floats) -> Floats:
        if self.is_sparse:
            return np.append(self.matrix.power(2).T @ weights, weights.sum())
        return np.append(np.einsum("ij,ij,i->j", self.matrix, self.matrix, weights), weights.sum())

    def gram(self, weights: Floats) -> NDArray[np.float64]:
        """Return X' diag(weights) X, of shape (width, width). Only the upper triangle is valid."""
        gram = np.zeros((self.width, self.width))
        if not self.is_sparse:
            gram[:-1, :-1] = _dense_gram(self.matrix, weights)
        elif self._pairs is not None:
            gram[:-1, :-1] = (self._pairs @ weights).reshape(self.width - 1, -1)
        else:
            gram[:-1, :-1] = self._split_gram(weights)
        gram[:, -1] = self.pull_back(weights)
        return gram

    def _split_gram(self, weights: Floats) -> NDArray[np.float64]:
        """Compute the Gram matrix in blocks, because dense BLAS is far faster on the columns with most non-zeros."""
        order, common, rare, transposed = self._split
        scaled = sparse.csr_array(
            (transposed.data * weights[transposed.indices], transposed.indices, transposed.indptr),
            transposed.shape,
        )
        upper = _dense_gram(common, weights)
        cross = scaled @ common
        gram = np.block([[upper + np.triu(upper, 1).T, cross.T], [cross, (scaled @ rare).toarray()]])
        return gram[np.ix_(order, order)]

    @cached_property
    def _split(self) -> tuple[NDArray[np.intp], Floats, sparse.csr_array, sparse.csr_array]:
        """Split X into its common columns, stored dense, and its rare columns, stored sparse.

        Returns each column's position in that order, the two blocks, and the rare block transposed.
        """
        filled = np.bincount(self.matrix.indices, minlength=self.width - 1)
        ranked = np.argsort(-filled, kind="stable")
        count = max(1, min((filled >= MIN_COMMON_DENSITY * self.rows).sum(), MAX_COMMON_ENTRIES // self.rows))
        rare = self.matrix[:, ranked[count:]]
        return ranked.argsort(), self.matrix[:, ranked[:count]].toarray(), rare, rare.T.tocsr()

    @cached_property
    def _pairs(self) -> sparse.csc_array | None:
        """Every product x_ij x_ik with j <= k, laid out so that a Gram matrix is one sparse product."""
        matrix = self.matrix if self.matrix.has_canonical_format else sparse.csr_array(self.matrix.tocoo())
        lengths = np.diff(matrix.indptr)
        longest = int(lengths.max())
        if longest > MAX_ROW_FOR_PAIRS:
            return None
        first, second = np.triu_indices(longest)
        if not 0 < self.rows * len(first) <= MAX_STORED_PAIRS:
            return None
        filled = np.arange(longest) < lengths[:, None]
        columns = np.zeros(filled.shape, dtype=np.int32)
        values = np.zeros(filled.shape)
        columns[filled] = matrix.indices
        values[filled] = matrix.data
        places = (columns * (self.width - 1)).take(first, axis=1)
        places += columns.take(second, axis=1)
        products = values.take(first, axis=1)
        products *= values.take(second, axis=1)
        starts = np.arange(0, places.size + 1, len(first), dtype=np.int32)
        return sparse.csc_array(
            (products.ravel(), places.ravel(), starts), ((self.width - 1) ** 2, self.rows)
        )


def _dense_gram(matrix: NDArray[np.float64], weights: Floats) -> NDArray[np.float64]:
    gram = np.zeros((matrix.shape[1], matrix.shape[1]), order="F")
    block_rows = max(512, BLOCK_ENTRIES // (matrix.shape[1] + 1))
    for sign in (1.0, -1.0):
        rows = np.flatnonzero(sign * weights > 0)
        for start in range(0, len(rows), block_rows):
            chosen = rows[start : start + block_rows]
            block = matrix[chosen]
            block *= np.sqrt(sign * weights[chosen])[:, None]
            gram = dsyrk(sign, block.T, beta=1.0, c=gram, overwrite_c=True)
    return gram


def _compressed(dense: NDArray[np.float64]) -> sparse.csr_array:
    """Convert to CSR. This is several times faster than SciPy's conversion, which goes through COO."""
    rows, width = dense.shape
    places = np.flatnonzero(dense != 0)
    row, column = np.divmod(places, width)
    index = np.int32 if len(places) < 2**31 else np.int64
    starts = np.searchsorted(row, np.arange(rows + 1)).astype(index)
    return sparse.csr_array((dense[row, column], column.astype(index), starts), dense.shape)
