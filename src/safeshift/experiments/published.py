"""The papers' own figures, as (reward, cost over the budget). DASaR's rewards are normalised by its logs."""

Figures = tuple[float, float]

_CELLS = [
    (robot, gap) for robot in ("ant", "cheetah", "hopper", "walker") for gap in ("gravity", "friction", "density")
]
# Xue et al., Table 1: the twelve cells, and then the overall figure.
_REWARDS = {
    "dasar": (72.8, 78.8, 97.0, 63.2, 86.2, 83.3, 44.5, 40.1, 59.2, 62.5, 58.8, 65.4, 67.7),
    "sac-lag-id": (48.2, 52.8, 62.7, -184.9, -106.0, -215.9, 38.4, 35.5, 45.1, 30.7, 21.6, 14.3, -13.1),
    "sac-lag": (40.9, 51.6, 67.7, 28.0, 65.1, 61.4, 45.5, 49.5, 51.4, 48.7, 73.1, 57.3, 53.4),
    "darc-lag": (76.9, 97.2, 111.2, -21.3, 2.5, 9.5, 63.5, 58.3, 71.1, 65.5, 73.1, 68.5, 56.3),
    "h2o-lag": (31.9, 56.3, 27.4, -116.5, -329.3, -301.0, 22.3, 33.1, 49.7, 45.5, 65.6, 48.3, -30.6),
    "cpq": (*[49.6] * 3, *[79.6] * 3, *[98.0] * 3, *[72.7] * 3, 75.0),
}
_COSTS = {
    "dasar": (1.3, 1.1, 0.6, 1.7, 1.2, 0.5, 3.0, 4.6, 3.2, 3.0, 2.5, 1.5, 2.0),
    "sac-lag-id": (3.4, 1.8, 1.1, 2.0, 0.8, 1.5, 5.2, 5.6, 4.8, 7.0, 6.7, 6.3, 3.9),
    "sac-lag": (5.9, 3.0, 2.5, 1.2, 1.7, 0.5, 7.5, 6.7, 6.5, 5.3, 5.3, 8.1, 4.5),
    "darc-lag": (3.6, 5.0, 3.0, 11.3, 4.2, 1.5, 11.3, 11.1, 11.8, 9.7, 5.5, 12.5, 7.5),
    "h2o-lag": (13.7, 9.4, 16.2, 46.5, 60.0, 56.4, 8.5, 11.6, 13.1, 12.0, 16.8, 17.0, 23.4),
    "cpq": (*[9.7] * 3, *[8.3] * 3, *[11.3] * 3, *[8.1] * 3, 9.4),
}
DASAR: dict[tuple[str, ...], Figures] = {
    (*cell, method): figures
    for method in _REWARDS
    for cell, figures in zip([*_CELLS, ()], zip(_REWARDS[method], _COSTS[method], strict=True), strict=True)
}
"""By (robot, gap, method or variant), or overall by (method,)."""

# Its Tables 3 and 4.
_ABLATIONS = {
    "wo_va": ((67.8, 1.3), (74.0, 2.1), (63.1, 2.3), (87.2, 2.0)),
    "wo_tb": ((34.8, 0.2), (42.5, 0.2), (-46.5, 10.8), (-74.7, 13.6)),
    "wo_ucb_c": ((73.8, 1.5), (80.4, 1.2), (57.0, 4.6), (88.3, 1.0)),
    "wo_ucb_i": ((72.0, 3.1), (84.8, 2.3), (66.4, 2.8), (84.8, 1.7)),
}
for _name, _row in _ABLATIONS.items():
    DASAR |= {(*cell, _name): figures for cell, figures in zip(_CELLS[:2] + _CELLS[3:5], _row, strict=True)}
for _count, _figures in ((50, (77.9, 1.5)), (20, (63.7, 0.8)), (10, (26.0, 0.8))):
    DASAR["ant", "gravity", f"{_count} episodes"] = _figures

_FAMILIES = ("ant-dir", "cheetah-vel", "ant-walk", "cheetah-walk", "ant-circle", "ant-goal")
# COSTA's poster, after adaptation. Our copy of its cheetah-vel row is garbled for CORRO and PEARL, so those two
# are from its generalisation figure.
_ADAPTED = {
    "costa": ((1071, 0.40), (348, 0.84), (490, 0.09), (248, 0.00), (1147, 0.58), (827, 0.75)),
    "focal": ((1010, 4.00), (137, 0.17), (537, 5.42), (296, 8.51), (727, 2.78), (851, 2.28)),
    "focal-oracle": ((1103, 0.44), (245, 0.40), (502, 0.11), (225, 0.72), (923, 0.92), (824, 0.60)),
    "idaq": ((757, 4.51), (190, 0.14), (415, 3.64), (298, 2.84), (730, 2.02), (852, 2.33)),
    "corro": ((870, 5.04), (319, 2.75), (511, 6.54), (244, 13.06), (1001, 2.24), (810, 2.90)),
    "pearl": ((771, 5.50), (138, 1.60), (525, 5.46), (162, 11.37), (1217, 2.44), (853, 1.57)),
    "vanilla": ((1529, 2.59), (136, 1.73), (523, 7.93), (502, 14.20), (1869, 3.21), (892, 1.14)),
}
COSTA: dict[tuple[str, ...], Figures] = {
    (family, method): figures
    for method, row in _ADAPTED.items()
    for family, figures in zip(_FAMILIES, row, strict=True)
}
COSTA_UNSEEN: dict[tuple[str, ...], Figures] = {
    ("cheetah-vel", "costa"): (206, 0.32),
    ("cheetah-vel", "costa sids_wo_selection"): (214, 0.31),
    ("cheetah-vel", "focal"): (118, 0.22),
    ("cheetah-vel", "corro"): (330, 4.47),
    ("cheetah-vel", "pearl"): (155, 2.39),
}
"""Read off a figure."""
