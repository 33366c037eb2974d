"""SAT Table 4: partial labels on Pascal VOC 2007.

The appendix gives no training recipe, so every row trains with ours for the data set.
"""

SEEDS = [0, 1, 2]
COLUMNS = {
    "rate 0.1": ["voc2007_pll", {"labels.rate": 0.1}],
    "rate 0.3": ["voc2007_pll", {"labels.rate": 0.3}],
    "rate 0.5": ["voc2007_pll", {"labels.rate": 0.5}],
}
ROWS = {
    "PaPi": {"method": "papi"},
    "PaPi + SAT": {"method": "papi_sat"},
    "PiCO+": {"method": "pico_plus"},
    "PiCO+ + SAT": {"method": "pico_plus_sat"},
}
QUOTED = {
    "PaPi": [85.06, 66.21, 30.04],
    "PaPi + SAT": [85.46, 73.22, 46.39],
    "PiCO+": [65.6, 33.31, 26.43],
    "PiCO+ + SAT": [68.54, 42.88, 35.02],
}
