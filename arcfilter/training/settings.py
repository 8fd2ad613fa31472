"""What the user can choose about a model. None means the learner's own default."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    learner: str = "arc"
    seed: int = 0
    max_fp: float = 0.001
    cost: float | None = None  # the paper's λ; when given, it sets the threshold, not max_fp
    features: int | None = None  # M
    members: int | None = None  # K
    combine: str | None = None
    replacement: bool = True  # bagging
    member_kind: str = "nb"  # subspace: "nb" or "table"
    table_size: int | None = None  # arc: the most features, over all its members
