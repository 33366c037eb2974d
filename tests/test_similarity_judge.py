"""`similarity.judge` against a definition that refits the regression for every row, in float64."""

import re

import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

from wsc_jax import wsc_loss
from wsc_jax.similarity import judge

pytestmark = pytest.mark.usefixtures("quick_compilation")

ROWS, CLASSES, WIDTH = 150, 4, 6
EVEN, UNEVEN = [0.25] * 4, [0.6, 0.25, 0.1, 0.05]


def make_rows(labels, shares=EVEN, rows=ROWS, seed=0):
    """Features, candidates, which rows are labeled, and the true classes."""
    rng = np.random.default_rng(seed)
    true = rng.choice(CLASSES, rows, p=shares)
    features = 3 * np.eye(CLASSES, WIDTH)[true] + rng.normal(size=(rows, WIDTH)) + 5
    given, is_changed = true, rng.random(rows) < 0.4
    if "noisy" in labels:
        given = np.where(is_changed, rng.integers(CLASSES, size=rows), true)
    if "confused" in labels:
        given = np.where(is_changed, (true + 1) % CLASSES, true)
    candidates = np.eye(CLASSES, dtype=bool)[given]
    if "partial" in labels:
        candidates |= rng.random(candidates.shape) < 0.3
    labeled = rng.random(rows) < (0.3 if "missing" in labels else 1)
    return features, candidates | ~labeled[:, None], labeled, true


def held_out(x, targets, strength):
    predicted = []
    for row in range(len(x)):
        others = np.arange(len(x)) != row
        model = Ridge(alpha=strength * len(x)).fit(x[others], targets[others])
        predicted.append(model.predict(x[[row]])[0] - targets[others].mean(axis=0))
    return np.array(predicted)


def balanced(logits, prior):
    for _ in range(10):
        logits = logits + np.log(np.clip(prior / softmax(logits, axis=1).mean(axis=0), 0.2, 5))
    return logits


def pooled(cells):
    """Empirical Bayes. `cells` maps each place to its successes and trials."""
    rate = (sum(k for k, _ in cells.values()) + 0.5) / (sum(n for _, n in cells.values()) + 1)
    excess = sum((k - n * rate) ** 2 - n * rate * (1 - rate) for k, n in cells.values())
    variance = excess / sum(n**2 for _, n in cells.values())
    if variance <= 0:
        return dict.fromkeys(cells, rate)
    imagined = rate * (1 - rate) / variance
    return {place: (k + imagined * rate) / (n + imagined) for place, (k, n) in cells.items()}


def transition_of(logits, sets):
    """`sets` maps each labeled row to its candidates."""
    p, same, other = softmax(logits, axis=1), {}, {}
    for c in range(CLASSES):
        rows = [row for row in sets if p[row].argmax() == c]
        for _ in range(2):
            rows = [row for row in rows if np.log(p[row, c]) >= np.log(p[rows, c]).mean() - 1e-6]
        for j in range(CLASSES):
            (same if j == c else other)[c, j] = sum(j in sets[row] for row in rows), len(rows)
    joining = (np.mean([len(each) for each in sets.values()]) - 1) / (CLASSES - 1)
    rates, transition = pooled(same) | pooled(other), []
    for c in range(CLASSES):
        row = np.array([max(rates[c, j] - joining, 1e-3 / CLASSES) for j in range(CLASSES)])
        row /= row.sum()
        row[c] = max(row[c], 0.05 + 0.95 / CLASSES)
        transition.append(np.minimum(row, row[c]) / np.minimum(row, row[c]).sum())
    return np.array(transition)


def definition(features, candidates, labeled, may_be_wrong):
    sets = {row: np.flatnonzero(candidates[row]) for row in np.flatnonzero(labeled)}
    x = features / np.sqrt(features.var(axis=0).mean())
    votes = np.array([candidates[row] / len(each) for row, each in sets.items()])
    targets = np.tile(votes.mean(axis=0), (len(x), 1))
    targets[labeled] = votes
    by_chance = sum(((vote - 1 / CLASSES) ** 2).sum() for vote in votes)
    uneven = max(0, 1 - 2 * by_chance / (CLASSES * votes.sum(axis=0).var()))

    def towards_even(counts):
        return uneven * (counts + 0.5) / (counts + 0.5).sum() + (1 - uneven) / CLASSES

    prior, scores, sharpness = towards_even(votes.sum(axis=0)), 0, 2
    for strength in (1, 0.1):
        predicted = held_out(x, targets, strength * np.clip(100 * CLASSES / len(sets), 0.03, 1))
        scores = predicted / np.sqrt((predicted**2).mean(axis=0)) + scores / 2
        scores /= np.sqrt((scores**2).mean())
        logits = balanced(sharpness * scores, prior)
        transition = transition_of(logits, sets) if may_be_wrong else np.eye(CLASSES)
        likelihood = np.ones((len(x), CLASSES))
        for row, each in sets.items():
            likelihood[row] = transition[:, each].sum(axis=1)
        counts = np.ones(CLASSES)
        for _ in range(30):
            joint = [(counts + 0.5) * likelihood[row] for row in sets]
            counts = sum(each / each.sum() for each in joint)
        prior, tried = towards_even(counts), np.geomspace(0.5, 12, 16)
        fits = [
            sum(np.log(softmax(s / sharpness * logits[row]) @ likelihood[row]) for row in sets)
            for s in tried
        ]
        sharpness = softmax(fits) @ tried
        targets = softmax(balanced(sharpness * scores, prior), axis=1) * likelihood
        targets /= targets.sum(axis=1, keepdims=True)
    return targets


every_kind = pytest.mark.parametrize(
    ("labels", "shares"),
    [
        ("noisy", EVEN),
        ("confused", UNEVEN),
        ("partial", UNEVEN),
        ("noisy partial", EVEN),
        ("noisy missing", EVEN),
        ("missing", EVEN),
    ],
)


@every_kind
def test_matches_the_definition(labels, shares):
    *given, _ = make_rows(labels, shares)
    may_be_wrong = "noisy" in labels or "confused" in labels
    s = np.asarray(judge(*given, may_be_wrong=may_be_wrong))
    np.testing.assert_allclose(s, definition(*given, may_be_wrong), atol=2e-4)
    assert may_be_wrong or not s[~given[1]].any()


@pytest.mark.slow
def test_matches_the_definition_with_so_many_labels_that_the_ridge_is_weaker():
    *given, _ = make_rows("noisy", rows=700)
    np.testing.assert_allclose(judge(*given), definition(*given, True), atol=2e-4)


@every_kind
def test_finds_the_true_classes(labels, shares):
    *given, true = make_rows(labels, shares, rows=3000)
    assert (np.asarray(judge(*given)).argmax(axis=1) == true).mean() > 0.85


def test_rows_order_offset_and_scale_and_an_unlabeled_rows_candidates_do_not_matter():
    features, candidates, labeled, _ = make_rows("noisy missing")
    s, order = judge(features, candidates, labeled), np.random.default_rng(1).permutation(ROWS)
    moved = 1e-4 * (features[order] - 100), (candidates & labeled[:, None])[order]
    np.testing.assert_allclose(judge(*moved, np.ones(ROWS, bool)), s[order], atol=2e-3)


def test_labels_count_though_the_features_say_nothing():
    features, candidates, labeled, _ = make_rows("noisy")
    for useless in (0 * features, np.random.default_rng(1).normal(size=features.shape)):
        assert judge(useless, candidates, labeled)[candidates].mean() > 1.1 / CLASSES


@pytest.mark.parametrize("may_be_wrong", [True, False])
def test_is_a_distribution_with_no_labels_one_class_or_full_sets(may_be_wrong):
    features, candidates, labeled, _ = make_rows("noisy")
    one_class = np.tile(np.arange(CLASSES) == 1, (ROWS, 1))
    for labels in ((candidates, ~labeled), (one_class, labeled), (candidates | True, labeled)):
        s = judge(features, *labels, may_be_wrong=may_be_wrong)
        np.testing.assert_allclose(s.sum(axis=1), 1, atol=1e-5)


def test_goes_into_the_loss_and_passes_no_gradient():
    features, candidates, _, _ = make_rows("noisy")
    z = np.random.default_rng(0).normal(size=(ROWS, 3))
    loss, slope = jax.jit(
        jax.value_and_grad(lambda x: wsc_loss(z, z, judge(x, candidates), beta=4.0))
    )(features)
    assert np.isfinite(loss)
    assert not slope.any()


def test_on_a_tpu_it_pairs_no_rows_sorts_nothing_and_calls_no_host():
    rows = 1_000_003
    shapes = jax.ShapeDtypeStruct((rows, 2048), np.float32), jax.ShapeDtypeStruct((rows, 14), bool)
    program = judge.trace(*shapes).lower(lowering_platforms=("tpu",)).as_text()
    assert f"{rows}x2048" in program
    assert not re.search(rf"{rows}x{rows}|\.sort|custom_call|callback", program)
    assert all("HIGHEST" in line for line in program.splitlines() if "dot_general" in line)
