import numpy as np
import pytest
from scipy import sparse

from fairexp.learners.linear.design import DesignMatrix


@pytest.mark.parametrize("common", [0, 25])
def test_the_gram_matrix_of_long_sparse_rows_is_the_dense_product(common):
    random = np.random.default_rng(0)
    density = random.permutation(np.append(np.full(common, 0.8), np.full(600, 0.03)))
    features = random.normal(size=(400, len(density))) * (random.random((400, len(density))) < density)
    weights, whole = random.normal(1, 1, 400), np.column_stack([features, np.ones(400)])
    gram = DesignMatrix(sparse.csr_array(features)).gram(weights)
    assert np.allclose(np.triu(gram), np.triu(whole.T @ (weights[:, None] * whole)))
