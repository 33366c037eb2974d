"""CC and RC with a linear model on Lost and BirdSong, over ten splits.

It reads lost.mat and BirdSong.mat in the current folder. The quoted figures are from Feng et al.
(NeurIPS 2020), at second hand.
"""

SEEDS = list(range(10))
COLUMNS = {
    "Lost": ["mat_pll", {"data.dir": "lost.mat"}],
    "BirdSong": ["mat_pll", {"data.dir": "BirdSong.mat", "optimizer.weight_decay": 0.001}],
}
ROWS = {"cc": {"method": "cc"}, "rc": {"method": "rc"}}
QUOTED = {"cc": [79.3, 72.2], "rc": [79.4, 71.9]}
