"""The two Fashion-MNIST recipes over three seeds."""

SEEDS = [0, 1, 2]
COLUMNS = {"fashion_nll": "fashion_nll", "fashion_pll": "fashion_pll"}
ROWS = {"wsc": {}, "ce": {"method": "ce"}}
SKIP = [("ce", "fashion_pll")]
