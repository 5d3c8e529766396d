"""FairGBM on rows that benchmarks.trees has saved. It needs scikit-learn 1.5, so another Python runs this."""

import sys
from time import process_time

import numpy as np
from fairgbm import FairGBMClassifier

given = np.load(sys.argv[1])
model = FairGBMClassifier(
    constraint_type="FNR",
    constraint_fnr_threshold=float(given["tolerance"]),
    n_estimators=100,
    num_leaves=31,
    learning_rate=0.1,
    n_jobs=1,
    random_state=int(given["seed"]),
)
X, y, group, categories = given["X"], given["y"], given["group"], given["categories"].tolist()
start = process_time()
model.fit(X, y, constraint_group=group, categorical_feature=categories)
np.savez(sys.argv[2], seconds=process_time() - start, decisions=model.predict(given["new"]))
