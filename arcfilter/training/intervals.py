"""How far a measured rate can be trusted."""

import math
from collections.abc import Callable

import numpy as np

_TAIL = 0.025


def rate_interval(count: int, total: int) -> tuple[float, float]:
    """The exact 95% interval (Clopper and Pearson, 1934) of a rate seen as `count` in `total`."""
    return 1 - _upper_limit(total - count, total), _upper_limit(count, total)


def _upper_limit(count: int, total: int) -> float:
    """Found by halving, since importing scipy.special would take a tenth of a training run."""
    if count >= total:
        return 1.0
    at_most = _binomial_tail(count, total)
    low, high = count / total, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if at_most(middle) > _TAIL else (low, middle)
    return high


def _binomial_tail(count: int, total: int) -> Callable[[float], float]:
    """The chance of `count` or fewer in `total`, as a function of the rate."""
    seen = np.arange(count + 1)
    log_ways = np.concatenate([[0.0], np.cumsum(np.log((total - seen[:-1]) / seen[1:]))])
    return lambda rate: float(
        np.exp(log_ways + seen * math.log(rate) + (total - seen) * math.log1p(-rate)).sum()
    )
