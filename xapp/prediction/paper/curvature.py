"""The curvature-adaptive SVR (eq. 18 to 20) on a window of samples."""

from xapp.arrays import Record
from xapp.jit import jit_no_alloc
from xapp.prediction.wlr import get_ring_index


@jit_no_alloc
def load_window(model: Record, solver: Record, window: Record, length: int) -> None:
    """Load the newest `length` samples of a WINDOW, in seconds and degrees from the newest."""
    model.sample_count = min(window.sample_count, length)
    for age in range(model.sample_count):
        i = get_ring_index(window, age)
        model.x[age] = window.time_s[i] - window.time_s[window.newest_index]
        solver.y[age] = window.aoa_deg[i] - window.aoa_deg[window.newest_index]


@jit_no_alloc
def adapt_width(model: Record, solver: Record, alpha: float, beta: float) -> None:
    """Set σ = α + β·|κ|, in units of the mean interval between the loaded samples."""
    sample_count, y = model.sample_count, solver.y
    curvature = y[0] - 2.0 * y[1] + y[2] if sample_count >= 3 else 0.0
    interval_s = max(-model.x[sample_count - 1] / max(sample_count - 1, 1), 1e-9)
    model.width = (alpha + beta * abs(curvature)) * interval_s
