"""The table with which `e2sim node` ends."""

from e2sim.scoring.scoreboard import Summary

_COLUMNS = {
    "rsrp_loss_db": "RSRP loss (dB)",
    "rsrp_loss_p95_db": "p95 (dB)",
    "gain_loss_db": "Gain loss (dB)",
    "rmse_deg": "RMSE (deg)",
    "sounding_period_ms": "Period (ms)",
}
_ARM_WIDTH = 12


def format_scores(node_name: str, summary: Summary) -> str:
    """A heading, and a row for each arm. A figure that was not measured is a dash."""
    lines = [
        f"{node_name}: {summary.seconds:.1f} s, {summary.soundings} soundings, "
        f"{summary.beams_applied} beams applied",
        "  ".join(["Arm".ljust(_ARM_WIDTH), *_COLUMNS.values()]),
    ]
    for arm, score in summary.scores.items():
        cells = [arm.ljust(_ARM_WIDTH)]
        for field, heading in _COLUMNS.items():
            value = getattr(score, field)
            cells.append(("-" if value is None else f"{value:.3f}").rjust(len(heading)))
        lines.append("  ".join(cells))
    return "\n".join(lines)
