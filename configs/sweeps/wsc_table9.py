"""WSC Table 9: instance-dependent partial labels.

Every row trains with its column's recipe, which may not be the one behind a quoted baseline.
Left out, as not implemented: CEL, DIRK, NEPLL and IDGP.
"""

SEEDS = [0, 1, 2]
COLUMNS = {
    "CUB-200": "cub200_idpll",
    "CARS-196": "cars196_idpll",
    "DOGS-120": "dogs120_idpll",
    "FGVC-100": "fgvc100_idpll",
}
ROWS = {
    "PRODEN": {"method": "proden"},
    "PiCO": {"method": "pico"},
    "WSC": {"method": "wsc"},
}
QUOTED = {
    "PRODEN": [(65.05, 0.14), (83.35, 0.05), (70.94, 0.43), (69.34, 0.39)],
    "PiCO": [(58.56, 0.9), (70.15, 1.63), (67.8, 0.06), (63.52, 0.94)],
    "WSC": [(68.9, 0.27), (87.88, 1.18), (79.75, 0.32), (77.8, 0.39)],
}
