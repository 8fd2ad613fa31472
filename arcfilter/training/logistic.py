"""A weighted logistic fit of a few coefficients, for vote weights and for calibration."""

import numpy as np

from arcfilter.training.dataset import Floats


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def fit_logistic(inputs: Floats, targets: Floats, weights: Floats, steps: int = 30) -> Floats:
    """Coefficients for the columns of `inputs`, by Newton's method with step halving."""

    def loss(coefficients: Floats) -> float:
        odds = inputs @ coefficients
        return float(weights @ (np.logaddexp(0, odds) - targets * odds))

    coefficients = np.zeros(inputs.shape[1])
    for _ in range(steps):
        chance = sigmoid(inputs @ coefficients)
        slope = inputs.T @ (weights * (targets - chance))
        curve = (inputs.T * (weights * chance * (1 - chance))) @ inputs
        step = np.linalg.solve(curve + 1e-9 * np.eye(len(slope)), slope)
        before = loss(coefficients)
        while loss(coefficients + step) > before and np.abs(step).max() > 1e-9:
            step /= 2
        coefficients = coefficients + step
        if np.abs(step).max() < 1e-6:
            break
    return coefficients
