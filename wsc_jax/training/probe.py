"""How good the learned features are, given true labels (Eq. 19 of the WSC paper).

This runs after training and feeds nothing back into it.
"""

import warnings

import numpy as np

NEIGHBOURS = 20


def probe_accuracies(
    train: np.ndarray, train_classes: np.ndarray, test: np.ndarray, test_classes: np.ndarray
) -> dict[str, float]:
    """Test accuracy of a logistic regression, and of a cosine k-NN vote, on fixed features."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer, StandardScaler

    probes = {
        "linear_probe_accuracy": make_pipeline(StandardScaler(), LogisticRegression(C=0.1)),
        "knn_accuracy": make_pipeline(
            Normalizer(), KNeighborsClassifier(min(NEIGHBOURS, len(train)), algorithm="brute")
        ),
    }
    with warnings.catch_warnings():
        # Every run gets the same 100 iterations, by which the accuracy has long settled.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return {
            name: float(probe.fit(train, train_classes).score(test, test_classes))
            for name, probe in probes.items()
        }
