"""Run another library's classifier on one fold of a libsvm file, for the benchmarks.

    baseline.py FILE FOLD svc C GAMMA | libsvm C GAMMA | forest TREES

Prints the CPU seconds spent on training and predicting, then each test row's prediction.
"""
import sys
import time
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_svmlight_file
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

Array = NDArray[np.float64]
FOLDS = 10


def prepare(name: str, params: list[str], x: Array, y: Array, test: Array) -> Callable[[], Iterable[float]]:
    """Return the work to time, with the data already in the library's own form."""
    if name == "svc":
        return lambda: SVC(C=float(params[0]), gamma=float(params[1])).fit(x, y).predict(test)
    if name == "forest":
        return lambda: RandomForestClassifier(int(params[0]), random_state=1).fit(x, y).predict(test)

    from svm import gen_svm_nodearray, libsvm, svm_parameter, svm_problem
    from svmutil import svm_train

    problem = svm_problem(y.tolist(), x.tolist())
    rows = [gen_svm_nodearray(row)[0] for row in test.tolist()]

    def run() -> list[float]:
        model = svm_train(problem, svm_parameter(f"-q -c {params[0]} -g {params[1]}"))
        return [libsvm.svm_predict(model, row) for row in rows]

    return run


def main() -> None:
    path, fold, name, *params = sys.argv[1:]
    sparse, y = load_svmlight_file(path)
    x = sparse.toarray()
    held = np.zeros(len(y), bool)
    for label in np.unique(y):
        held[np.flatnonzero(y == label)[int(fold)::FOLDS]] = True
    scaler = MinMaxScaler((-1, 1)).fit(x[~held])
    work = prepare(name, params, scaler.transform(x[~held]), y[~held], scaler.transform(x[held]))
    start = time.process_time()
    predictions = work()
    print(time.process_time() - start, *(int(label) for label in predictions))


if __name__ == "__main__":
    main()
