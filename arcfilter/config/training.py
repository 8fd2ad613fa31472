"""The keys that shape a model, for train and retrain alike."""

from arcfilter.config.keys import Section, choice, number

LEARNERS = (
    "arc",
    "nb",
    "adaboost",
    "adaboost-reweight",
    "arc-x4",
    "bagging",
    "partition",
    "subspace",
)


MOST_MAX_FP = 0.5


class Train(Section):
    learner = choice("arc", LEARNERS, "The learner, unless --learner names one.")
    max_fp = number(0.001, "The share of good mail that may be called spam.", 0, MOST_MAX_FP)
