"""Random-effects summaries over sites."""

from soundrisk.pooling.one_stage import random_intercepts
from soundrisk.pooling.two_stage import Pooled, pool

__all__ = ["Pooled", "pool", "random_intercepts"]
