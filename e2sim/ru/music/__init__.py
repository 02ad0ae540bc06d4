"""Direction finding: array snapshots in, paths out."""

from e2sim.ru.music.angles import ESTIMATE
from e2sim.ru.music.estimator import Estimator

__all__ = ["ESTIMATE", "Estimator"]
