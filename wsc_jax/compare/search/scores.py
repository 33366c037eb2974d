"""How well class probabilities explain held-out weak labels. Higher is better.

Every score is a function of the predictions and the labels alone, and does not change if the
predictions are made sharper or softer. So a trial cannot win by its own T, or by mere confidence.
"""

import numpy as np
from scipy import optimize, special

from wsc_jax.labels import LabelKind, WeakLabels

SMALLEST = np.finfo(np.float32).tiny


def default_criterion(kind: LabelKind) -> str:
    return "covering_rate" if kind.is_ambiguous else "likelihood"


def score(probabilities: np.ndarray, labels: WeakLabels) -> dict[str, float]:
    """Each criterion, as a mean over the labeled rows.

    `covering_rate` and `approximated_accuracy` are PLENCH's (Wang et al., ICLR 2025). Unlike
    there, the second uses the probabilities at the temperature that `likelihood` has fitted.
    """
    candidates, probabilities = labels.candidates[labels.labeled], probabilities[labels.labeled]
    predicted, rows = probabilities.argmax(axis=1), np.arange(len(candidates))
    likelihood, logits = _fit(_standard_logits(probabilities), candidates)
    among_candidates = special.softmax(np.where(candidates, logits, -np.inf), axis=1)
    return {
        "likelihood": likelihood,
        "covering_rate": float(candidates[rows, predicted].mean()),
        "approximated_accuracy": float(among_candidates[rows, predicted].mean()),
    }


def _standard_logits(probabilities: np.ndarray) -> np.ndarray:
    logits = np.log(np.maximum(probabilities, SMALLEST), dtype=np.float64)
    logits -= logits.mean(axis=1, keepdims=True)
    return logits / max(logits.std(), 1e-12)


def _fit(logits: np.ndarray, candidates: np.ndarray) -> tuple[float, np.ndarray]:
    """The greatest mean log chance of the labels, and the logits at the temperature that gives it.

    A label is drawn at random, or is a usual confusion of the class, or is the class itself. The
    two shares and the temperature are all that is fitted to the rows that are scored.
    """
    at_random, confused = candidates.mean(axis=1), _confused(logits.argmax(axis=1), candidates)

    def loss(fitted: np.ndarray) -> float:
        log_sharpness, random_share, confused_share = fitted
        classes = special.softmax(np.exp(log_sharpness) * logits, axis=1)
        itself, other = (np.einsum("nc,nc->n", classes, each) for each in (candidates, confused))
        from_class = itself + confused_share * (other - itself)
        return -np.log(from_class + random_share * (at_random - from_class)).mean()

    bounds = [(-3, 4), (1e-4, 1), (0, 1)]
    best = optimize.minimize(loss, [1, 0.3, 0.3], bounds=bounds, method="L-BFGS-B", tol=1e-10)
    return -float(best.fun), np.exp(best.x[0]) * logits


def _confused(predicted: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """`[N, C]`: the chance of a row's label under each class, from the other half's confusions."""
    chances, half = np.empty(candidates.shape), np.arange(len(predicted)) % 2
    for scored in (half == 0, half == 1):
        counts = np.ones((candidates.shape[1],) * 2)
        np.add.at(counts, predicted[~scored], candidates[~scored])
        # No label is likelier than the class's own, or swapping two classes would cost nothing.
        counts = np.minimum(counts, counts.diagonal()[:, None])
        chances[scored] = candidates[scored] @ (counts / counts.sum(axis=1, keepdims=True)).T
    return chances
