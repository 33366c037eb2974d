"""The four digits recipes over ten seeds, beside cross-entropy."""

SEEDS = list(range(10))
COLUMNS = {name: [name] for name in ("digits_nll", "digits_pll", "digits_npll", "digits_ssl")}
ROWS = {
    "wsc": {},
    "wsc, term off": {"wsc.weights.wsc": 0},
    "wsc, unmasked S": {"wsc.similarity": "unmasked_table"},
    "ce": {"method": "ce"},
}
SKIP = [
    ("ce", "digits_pll"),
    ("ce", "digits_npll"),
    *(("wsc, unmasked S", column) for column in COLUMNS if column != "digits_npll"),
]
