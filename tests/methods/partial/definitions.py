"""Each method from its paper, an example at a time, in float64 NumPy.

A definition is a generator over a run's steps. For each it yields the loss as a function of the
weights, with whatever carries no gradient already fixed, and its label estimate.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

ROWS, CLASSES, BATCH, EPOCHS, EMBEDDING = 16, 4, 8, 4, 3
SHARE, PARTNERS = 0.3, np.roll(np.arange(BATCH), 3)  # the mixup of every step
EYE = np.eye(CLASSES)


class Row(NamedTuple):
    index: int
    weak: np.ndarray
    strong1: np.ndarray
    strong2: np.ndarray
    candidates: np.ndarray
    labeled: bool


def unit(v):
    return v / max(np.linalg.norm(v), 1e-12)


def share_out(v):
    return v / v.sum()


def softmax(v):
    return share_out(np.exp(v))


def logits(w, x):
    return np.tanh(x @ w["backbone"]) @ w["classifier"]


def predict(w, x):
    return softmax(logits(w, x))


def embed(w, x):
    return unit(np.tanh(x @ w["backbone"]) @ w["projector"])


def posterior(w, row):
    return share_out(predict(w, row.weak) * row.candidates)


def cross_entropy(target, p):
    return -target @ np.log(p)


def divergence(target, p):
    return sum(t * np.log(t / q) for t, q in zip(target, p, strict=True) if t > 0)


def mean(values):
    values = list(values)
    return sum(values) / max(len(values), 1)


def sat(w, row):
    return -np.log(1 - np.prod(1 - predict(w, row.weak)[row.candidates]))


def uniform_targets(steps):
    return {row.index: share_out(1.0 * row.candidates) for _, rows, _ in steps for row in rows}


def cc(steps, _):
    for now, rows, _ in steps:

        def loss(w, rows=rows):
            return mean(-np.log(predict(w, r.weak) @ r.candidates) for r in rows if r.labeled)

        yield loss, [posterior(now, r) for r in rows]


def mse(steps, _):
    def risk(w, row):
        errors = np.array([np.sum((predict(w, row.weak) - one_hot) ** 2) for one_hot in EYE])
        inside, outside = errors[row.candidates], errors[~row.candidates]
        m = len(outside)
        return inside.sum() - (CLASSES - 1 - m) / m * outside.sum() if m else 0

    for now, rows, _ in steps:
        yield (
            lambda w, rows=rows: mean(risk(w, r) for r in rows if r.labeled),
            [posterior(now, r) for r in rows],
        )


def proden(steps, _, lookahead=0):
    targets = uniform_targets(steps)
    for t, (now, rows, _) in enumerate(steps):

        def loss(w, rows=rows):
            labeled = (r for r in rows if r.labeled)
            return mean(cross_entropy(targets[r.index], predict(w, r.weak)) for r in labeled)

        yield loss, [posterior(now, r) for r in rows]
        later = steps[min(t + lookahead, len(steps) - 1)][0]
        targets.update({r.index: posterior(later, r) for r in rows})


def rc(steps, options):
    return proden(steps, options, lookahead=1)


def lws(steps, options):
    weights = defaultdict(lambda: np.full(CLASSES, 1 / CLASSES))

    def risk(w, row):
        return sum(
            weight / (1 + np.exp(g)) if inside else options.beta * weight / (1 + np.exp(-g))
            for weight, g, inside in zip(
                weights[row.index], logits(w, row.weak), row.candidates, strict=True
            )
        )

    for now, rows, _ in steps:
        yield (
            lambda w, rows=rows: mean(risk(w, r) for r in rows if r.labeled),
            [posterior(now, r) for r in rows],
        )
        for r in rows:
            p = predict(now, r.weak)
            weights[r.index] = [
                p[c] / p[r.candidates == r.candidates[c]].sum() for c in range(len(p))
            ]


def rcr(steps, options):
    targets = uniform_targets(steps)

    def views(w, row):
        return [predict(w, x) for x in (row.weak, row.strong1, row.strong2)]

    for now, rows, progress in steps:

        def loss(w, rows=rows, progress=progress):
            outside = (predict(w, r.weak)[~r.candidates] for r in rows if r.labeled)
            kl = mean(sum(divergence(targets[r.index], p) for p in views(w, r)) for r in rows)
            weight = options.consistency_weight * min(progress / options.warmup, 1)
            return mean(-np.log(1 - p).sum() for p in outside) + weight * kl

        new = [share_out(np.prod(views(now, r), axis=0) ** (1 / 3) * r.candidates) for r in rows]
        yield loss, new
        targets.update({r.index: target for r, target in zip(rows, new, strict=True)})


def moved(prototypes, members, momentum):
    prototypes = prototypes.copy()
    for z, c in members:
        prototypes[c] = momentum * prototypes[c] + (1 - momentum) * z
    return np.array([unit(p) for p in prototypes])


def mixed(values):
    return [SHARE * values[i] + (1 - SHARE) * values[j] for i, j in enumerate(PARTNERS)]


def papi(steps, options):
    targets, prototypes = uniform_targets(steps), np.zeros((CLASSES, EMBEDDING))

    def loss(w):
        total = mean(
            cross_entropy(targets[r.index], predict(w, r.weak))
            + getattr(options, "sat_weight", 0) * sat(w, r)
            for r in rows
            if r.labeled
        )
        weight = options.alignment_weight * min(progress / options.warmup, 1) / BATCH
        for view in ("weak", "strong1"):
            for i, x in enumerate(mixed([getattr(r, view) for r in rows])):
                s = softmax(prototypes @ embed(w, x) / options.temperature)
                total += weight * SHARE * divergence(targets[rows[i].index], s)
                total += weight * (1 - SHARE) * divergence(targets[rows[PARTNERS[i]].index], s)
        return total

    for now, rows, progress in steps:
        keep = np.interp(progress, (0, 1), options.target_momentum)
        for r in rows:
            targets[r.index] = keep * targets[r.index] + (1 - keep) * posterior(now, r)
        yield loss, [targets[r.index] for r in rows]
        members = [
            (embed(now, x), np.argmax(predict(now, x) * r.candidates))
            for view in ("weak", "strong1")
            for r in rows
            if r.labeled
            for x in [getattr(r, view)]
        ]
        keep = np.interp(progress, (0, 1), options.prototype_momentum)
        prototypes = moved(prototypes, members, keep)


class Entry(NamedTuple):
    z: np.ndarray
    label: int
    reliable: bool


def pico(steps, options):
    """PiCO, or PiCO+ if the options are that method's."""
    plus, tau = hasattr(options, "reliable_share"), options.temperature
    targets, prototypes = uniform_targets(steps), np.zeros((CLASSES, EMBEDDING))
    average, queue, closeness, selected = steps[0][0], [], {}, set(range(ROWS))

    def contrast(w, i, is_positive):
        """Row i against the pool. `is_positive` takes a place in the pool and its entry."""
        live = [e._replace(z=embed(w, r.weak)) for e, r in zip(queries, rows, strict=True)]
        pool = dict(enumerate(live + keys + queue))
        q = pool.pop(i).z
        if not warm:
            pool = {j: e for j, e in pool.items() if j == BATCH + i or j >= 2 * BATCH}
        total = sum(np.exp(q @ e.z / tau) for e in pool.values())
        positives = [e for j, e in pool.items() if j == BATCH + i or (warm and is_positive(j, e))]
        return mean(-np.log(np.exp(q @ e.z / tau) / total) for e in positives)

    def by_class(w):
        return mean(
            contrast(w, i, lambda _, e, q=q: e.label == q.label) for i, q in enumerate(queries)
        )

    def by_reliability(w, i):
        q, pool = queries[i], queries + keys + queue
        if q.reliable:
            same = contrast(w, i, lambda _, e: e.reliable and e.label == q.label)
            return options.contrast_weight * same
        order = sorted(set(range(len(pool))) - {i}, key=lambda j: -q.z @ pool[j].z)
        near = order[: options.neighbours] if progress >= options.neighbours_from else []
        return options.unreliable_weight * contrast(w, i, lambda j, _: j in near)

    def loss(w):
        errors = [cross_entropy(s, predict(w, r.weak)) for s, r in zip(estimate, rows, strict=True)]
        clean = mean(error for error, q in zip(errors, queries, strict=True) if q.reliable)
        trusted = (r for r, q in zip(rows, queries, strict=True) if q.reliable)
        added = getattr(options, "sat_weight", 0) * mean(sat(w, r) for r in trusted)
        if not (plus and warm):
            return clean + options.contrast_weight * by_class(w) + added
        noisy = mean(error for error, q in zip(errors, queries, strict=True) if not q.reliable)
        # SHARE is below a half, so each row keeps 1 - SHARE of itself.
        mixup = mean(
            cross_entropy(
                (1 - SHARE) * estimate[i] + SHARE * estimate[j],
                predict(w, (1 - SHARE) * rows[i].weak + SHARE * rows[j].weak),
            )
            for i, j in enumerate(PARTNERS)
        )
        total = mixup + options.reliable_weight * clean + added
        total += options.unreliable_weight * (noisy + by_class(w))
        return total + mean(by_reliability(w, i) for i in range(BATCH))

    for t, (now, rows, progress) in enumerate(steps):
        warm = progress >= options.warmup
        if plus and warm and t % (ROWS // BATCH) == 0:
            order = sorted(closeness, key=closeness.get, reverse=True)
            selected = set(order[: round(options.reliable_share * len(order))])
        rate = 1 / (options.key_horizon * len(steps))
        average = {name: (1 - rate) * average[name] + rate * now[name] for name in now}
        queries, keys, estimate = [], [], []
        for r in rows:
            q, reliable = embed(now, r.weak), r.labeled and r.index in selected
            label = np.argmax(posterior(now, r) if reliable else predict(now, r.weak))
            queries.append(Entry(q, label, reliable))
            keys.append(Entry(embed(average, r.strong1), label, reliable))
            if r.labeled:
                closeness[r.index] = q @ prototypes[np.argmax(posterior(now, r))]
            if warm:
                phi = np.interp(progress, (0, 1), options.target_momentum)
                nearest = max(np.flatnonzero(r.candidates), key=(prototypes @ q).__getitem__)
                targets[r.index] = phi * targets[r.index] + (1 - phi) * EYE[nearest]
            guesses = plus and not reliable
            estimate.append(softmax(prototypes @ q / tau) if guesses else targets[r.index])
        yield loss, estimate
        members = [(q.z, q.label) for q in queries if q.reliable]
        prototypes = moved(prototypes, members, options.prototype_momentum)
        queue = (keys + queue)[: min(options.queue_size, ROWS)]
