"""The classifiers that a stored model is made of. Each fits on one thread, and can write itself as ONNX."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import sklearn
from sklearn.ensemble import RandomForestClassifier

from hexhaven.shelter.grid import Floats, Mask
from hexhaven.shelter.inputs import Matrix
from hexhaven.shelter.trees import Tree, to_onnx


@dataclass
class Forest:
    trees: int = 200
    seed: int = 0
    out_of_bag: bool = False

    def fit(self, x: Matrix, y: Mask) -> "Forest":
        self.forest_ = RandomForestClassifier(
            self.trees, min_samples_leaf=3, oob_score=self.out_of_bag, random_state=self.seed
        )
        with sklearn.config_context(skip_parameter_validation=True):
            self.forest_.fit(x, y)
        return self

    def chance(self, x: Matrix) -> Floats:
        return self.forest_.predict_proba(x)[:, 1]

    def onnx(self) -> bytes:
        trees = [
            Tree(
                tree.children_left,
                tree.children_right,
                tree.feature,
                tree.threshold,
                tree.missing_go_to_left,
                tree.value[:, 0, 1] / self.trees,
            )
            for tree in (estimator.tree_ for estimator in self.forest_.estimators_)
        ]
        return to_onnx(trees, self.forest_.n_features_in_, logistic=False)


@dataclass
class Boosting:
    rounds: int = 150
    seed: int = 0

    def fit(self, x: Matrix, y: Mask) -> "Boosting":
        settings = {
            "objective": "binary",
            "learning_rate": 0.05,
            "num_leaves": 8,
            "min_data_in_leaf": int(np.clip(y.sum() // 4, 2, 20)),
            "feature_fraction": 0.4,
            "lambda_l2": 10,
            "max_bin": 63,
            "seed": self.seed,
            "num_threads": 1,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        self.booster_ = lightgbm.train(settings, lightgbm.Dataset(x, y), self.rounds)
        return self

    def chance(self, x: Matrix) -> Floats:
        return np.asarray(self.booster_.predict(x, num_threads=1))

    def onnx(self) -> bytes:
        trees = [_flattened(tree["tree_structure"]) for tree in self.booster_.dump_model()["tree_info"]]
        return to_onnx(trees, self.booster_.num_feature(), logistic=True)


def _flattened(root: dict[str, Any]) -> Tree:
    nodes, rows = [root], []
    for node in nodes:
        if "leaf_value" in node:
            rows.append((-1, -1, 0, 0.0, False, node["leaf_value"]))
            continue
        # Where training met no unknown value, LightGBM reads one as zero.
        unknown_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
        rows.append((len(nodes), len(nodes) + 1, node["split_feature"], node["threshold"], unknown_left, 0.0))
        nodes += [node["left_child"], node["right_child"]]
    return Tree(*map(np.array, zip(*rows, strict=True)))
