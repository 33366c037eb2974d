import numpy as np
from sklearn.datasets import load_digits

from wsc_jax import WeakLabelClassifier

X, Y = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(X))
X, Y, X_TEST, Y_TEST = X[ORDER[:1200]], Y[ORDER[:1200]], X[ORDER[1200:]], Y[ORDER[1200:]]


def wrong(rate, seed=0, y=Y, classes=10):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(y)) < rate, (y + rng.integers(1, classes, len(y))) % classes, y)


def blobs(sizes, width=16, apart=2.0, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    centres = apart * np.random.default_rng(1).normal(size=(len(sizes), width))
    return centres[y] + np.random.default_rng(seed).normal(size=(len(y), width)), y


def fit(x, y, look_alikes=False, **more):
    return WeakLabelClassifier(random_state=0, look_alikes=look_alikes).fit(x, y, **more)
