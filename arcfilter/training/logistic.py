"""A weighted logistic fit of a few coefficients, for vote weights and for calibration."""

import numpy as np

from arcfilter.training.dataset import Floats

# Keeps the step finite when the classes do not overlap.
_RIDGE = 1e-6
_SETTLED = 1e-6


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def fit_logistic(
    inputs: Floats, targets: Floats, weights: Floats, steps: int = 30, start: Floats | None = None
) -> Floats:
    """Coefficients for the columns of `inputs`, to be added to the log odds `start`.

    Newton's method. A step is halved until it helps, as wrong labels can make it overshoot.
    """

    def loss(odds: Floats) -> float:
        softplus = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))
        return float(weights @ (softplus - targets * odds))

    coefficients = np.zeros(inputs.shape[1])
    odds = np.zeros(len(inputs)) if start is None else start
    best = loss(odds)
    for _ in range(steps):
        chance = sigmoid(odds)
        slope = (weights * (targets - chance)) @ inputs
        curve = (inputs.T * (weights * chance * (1 - chance))) @ inputs
        step = np.linalg.solve(curve + _RIDGE * np.eye(len(slope)), slope)
        while (reached := loss(moved := odds + inputs @ step)) > best:
            step /= 2
            if np.abs(step).max() < _SETTLED:
                return coefficients
        coefficients, odds, best = coefficients + step, moved, reached
        if np.abs(step).max() < _SETTLED:
            break
    return coefficients
