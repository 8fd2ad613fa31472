"""The arcing paper's experiment (section 3.1), and what it found (Table 1)."""

LEARNERS = ("nb", "arc-x4", "adaboost")
FEATURES = tuple(range(50, 701, 50))
COSTS = (1.0, 9.0)

# (learner, λ) -> (M, best TCR). The table's row for Arc-x4 at λ = 9 is garbled; this is the text's.
TABLE_1 = {
    ("nb", 1.0): (50, 5.43),
    ("arc-x4", 1.0): (450, 31.87),
    ("adaboost", 1.0): (650, 28.12),
    ("nb", 9.0): (50, 2.83),
    ("arc-x4", 9.0): (550, 8.69),
    ("adaboost", 9.0): (550, 7.13),
}
