"""Sums of decision trees as one TreeEnsemble node, in float64.

The converters write the older nodes, whose splits or sums are float32. Those move a row that lies on a split,
and break a forest's ties at random.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fairexp.errors import FairexpError
from fairexp.fitting.export.graph import ML, Graph
from fairexp.learners.tree_shap import ZERO, Node, blank_goes_left

AT_MOST, AMONG = 0, 6  # ONNX's BRANCH_LEQ and BRANCH_MEMBER


class Split(NamedTuple):
    """A row goes left if its feature is at most the `threshold` or, given `members`, one of those."""

    feature: int
    threshold: float
    blank_goes_left: bool
    left: Any
    right: Any
    members: Sequence[float] = ()


# A root, and what each node is: a split, or a leaf's value.
Tree = tuple[Any, Callable[[Any], Split | float]]


def tree_sum(graph: Graph, features: str, trees: Iterable[Tree]) -> str:
    splits: list[Split] = []
    leaves: list[float] = []

    def add(node: Split | float, read: Callable[[Any], Split | float]) -> tuple[int, bool]:
        """Add a node and its children. Return its index among the splits or the leaves, and whether it is a leaf."""
        if not isinstance(node, Split):
            leaves.append(node)
            return len(leaves) - 1, True
        place = len(splits)
        splits.append(node)
        splits[place] = node._replace(left=add(read(node.left), read), right=add(read(node.right), read))
        if not node.members:
            graph.splits.setdefault(node.feature, set()).add(node.threshold)
        return place, False

    trees = list(trees) or [(0, lambda _: 0.0)]
    roots = []
    for root, read in trees:
        top = read(root)
        if not isinstance(top, Split):
            # A root must be a split, so a single leaf gets a split that leads to it either way.
            top = Split(0, 0.0, False, root, root)
        roots.append(add(top, read)[0])
    members = np.array([value for split in splits if split.members for value in (*split.members, np.nan)])
    return graph.op(
        "TreeEnsemble",
        features,
        domain=ML,
        n_targets=1,
        tree_roots=roots,
        nodes_featureids=[split.feature for split in splits],
        nodes_modes=np.array([AMONG if split.members else AT_MOST for split in splits], dtype=np.uint8),
        nodes_splits=np.array([split.threshold for split in splits], dtype=np.float64),
        nodes_missing_value_tracks_true=[int(split.blank_goes_left) for split in splits],
        nodes_truenodeids=[split.left[0] for split in splits],
        nodes_trueleafs=[int(split.left[1]) for split in splits],
        nodes_falsenodeids=[split.right[0] for split in splits],
        nodes_falseleafs=[int(split.right[1]) for split in splits],
        leaf_targetids=[0] * len(leaves),
        leaf_weights=np.array(leaves, dtype=np.float64),
        **({"membership_values": members} if len(members) else {}),
    )


def lightgbm_sum(graph: Graph, features: str, roots: Sequence[tuple[Node, float]], width: int) -> str:
    """Return the weighted sum of trees. `roots` pairs each root, as `dump_model` gives it, with a weight."""
    zero_is_blank = np.zeros(width, dtype=bool)

    def read(weighted: tuple[Node, float]) -> Split | float:
        node, weight = weighted
        if "leaf_const" in node:
            raise FairexpError("ONNX has no trees with linear leaves. Export them to a name in .txt.")
        if "leaf_value" in node:
            return weight * node["leaf_value"]
        feature = node["split_feature"]
        left = (node["left_child"], weight)
        right = (node["right_child"], weight)
        if node["decision_type"] == "==":
            return Split(feature, 0.0, False, left, right, list(map(float, node["threshold"].split("||"))))
        # LightGBM reads -ZERO itself as 0, which lies above a split there.
        threshold = np.nextafter(-ZERO, -1) if node["threshold"] == -ZERO else node["threshold"]
        return Split(feature, threshold, blank_goes_left(node), left, right)

    waiting = [root for root, _ in roots]
    while waiting:
        node = waiting.pop()
        if "split_feature" in node:
            zero_is_blank[node["split_feature"]] |= (
                node["missing_type"] == "Zero" and node["decision_type"] != "=="
            )
            waiting += node["left_child"], node["right_child"]
    if zero_is_blank.any():
        is_zero = graph.op("LessOrEqual", graph.op("Abs", features), np.where(zero_is_blank, ZERO, -1.0))
        features = graph.op("Where", is_zero, np.nan, features)
    return tree_sum(graph, features, [(root, read) for root in roots])


def of_scikit_learn(tree: Any, values: Sequence[float]) -> Tree:
    """An estimator's `tree_`, with a value for each of its nodes. It compares features rounded to float32."""
    columns = (tree.feature, tree.threshold, tree.missing_go_to_left, tree.children_left, tree.children_right)
    nodes = list(zip(*(column.tolist() for column in columns), strict=True))
    return 0, lambda place: values[place] if nodes[place][-1] < 0 else Split(*nodes[place])


def of_histogram_boosting(predictor: Any) -> Tree:
    nodes = predictor.nodes
    splits = nodes[["feature_idx", "num_threshold", "missing_go_to_left", "left", "right"]].tolist()
    return 0, lambda place: nodes["value"][place] if nodes["is_leaf"][place] else Split(*splits[place])
