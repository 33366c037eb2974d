"""Six trials for every method of `small_methods`, scored on held-out weak labels.

Three learning rates come first. The other trials are each method's own, chosen from the earlier
ones. A run trains on 10,000 images, as in `small_methods`.
"""

SEEDS = [100]
METRICS = ["validation_accuracy_last5"]

_HELD_OUT = {"data.train_size": 40000, "data.validation_size": 30000, "data.test_size": 1024}
_RATES = (0.003, 0.015, 0.075)
_DECAY = "optimizer.weight_decay"
_CALM = {"wsc.weights.consistency": 0.25, "wsc.weights.wsc": 0.25, "wsc.ramps.consistency": (0, 1)}
_QUICK = (0.5, 0.5)  # The papers' target momentum is for hundreds of epochs.

# A learning rate, and other keys. One without a dot is in the method's own section.
_Trials = list[tuple[float, dict]]


def _apart_then_together(rate: float, first: dict, second: dict) -> _Trials:
    return [(rate, first), (rate, second), (rate, {**first, **second})]


def _one_after_another(first: dict, second: dict) -> _Trials:
    return [(0.075, first), (0.075, {**first, **second}), (0.2, {**first, **second})]


_PLAIN = [(0.2, {}), (0.075, {_DECAY: 0.003}), (0.15, {_DECAY: 0.002})]
_PICO_PLUS = _one_after_another({"reliable_share": 0.95}, {"target_momentum": _QUICK})
_PAPI = _one_after_another({"target_momentum": _QUICK}, {"alignment_weight": 0.2})
_OWN_TRIALS = {
    "noisy": {
        "wsc": _apart_then_together(0.015, _CALM, {"wsc.weights.balance": 1}),
        "ce": [(0.001, {}), (0.003, {_DECAY: 0.05}), (0.003, {_DECAY: 0.15})],
        "gfws": _apart_then_together(0.015, {"balance": 1}, {"noise_scale": 2}),
        "forward": [(0.015, {"warmup": 0.25}), (0.003, {"warmup": 0.5}), (0.005, {"warmup": 0.25})],
        "elr": [(0.003, {"weight": 7}), (0.015, {"weight": 7}), (0.05, {"weight": 7})],
        "sop": [(0.003, {"consistency": 2}), (0.003, {"balance": 1}), (0.015, {"consistency": 2})],
        "coteaching": [(0.003, {"ramp": 0.5}), (0.003, {"noise_rate": 0.5}), (0.01, {"ramp": 0.5})],
        "dividemix": _apart_then_together(0.03, {"warmup": 0.25}, {"unlabeled_weight": 5}),
    },
    "partial": {
        "wsc": [(0.2, {}), (0.075, {"wsc.weights.wsc": 0.1}), (0.15, {_DECAY: 0.002})],
        "ce": [(0.03, {}), (0.015, {_DECAY: 0.02}), (0.03, {_DECAY: 0.02})],
        **dict.fromkeys(["gfws", "proden", "rc", "cc", "rcr", "sat"], _PLAIN),
        "mse": [(0.001, {}), (0.015, {_DECAY: 0.02}), (0.007, {_DECAY: 0.005})],
        "lws": [(0.075, {"beta": 2}), (0.4, {}), (0.4, {"beta": 2})],
        "pico": [
            (0.2, {}),
            (0.075, {"target_momentum": _QUICK}),
            (0.2, {"target_momentum": _QUICK}),
        ],
        **dict.fromkeys(["pico_plus", "pico_plus_sat"], _PICO_PLUS),
        **dict.fromkeys(["papi", "papi_sat"], _PAPI),
    },
}

COLUMNS = {name: {} for name in (*(f"rate {rate}" for rate in _RATES), "fourth", "fifth", "sixth")}
ROWS, EXTRA = {}, {}
for kind, methods in _OWN_TRIALS.items():
    for method, own in methods.items():
        row = f"{method}, {kind}"
        ROWS[row] = [f"fashion_mlp:{kind}", _HELD_OUT, {"method": method}]
        trials = [*((rate, {}) for rate in _RATES), *own]
        for column, (rate, keys) in zip(COLUMNS, trials, strict=True):
            keys = {key if "." in key else f"{method}.{key}": keys[key] for key in keys}
            EXTRA[row, column] = {"optimizer.learning_rate": rate, **keys}
