"""The table of a scenario that configures a node with E2SM-RC."""

from pydantic import Field

from xapp.e2.rc.settings import MAX_BEAMS, BeamGridSettings
from xapp.radio.geometry import ArrayGeometry
from xapp.validation import Model

REPORT_INTERVALS_MS = (120, 240, 480, 640, 1024, 2048)
"""RRC's intervals of periodic measurement reports, up to the longest sounding period."""


class RcSettings(Model):
    """The DFT grid of beams, and the UEs' reports on it."""

    columns: int | None = Field(default=None, ge=1, le=96)
    """Beams across the sector. By default, one for each column of the array."""
    rows: int | None = Field(default=None, ge=1, le=96)
    """Rows of beams. By default, one for each row of the array."""
    reported_beams: int = Field(default=8, ge=1, le=32)
    """The strongest beams that a report lists."""
    noise_db: float = Field(default=1.0, ge=0, le=10)
    """Standard deviation of an RSRP measurement, before it is quantised to 1 dB."""
    drop_db: float = Field(default=6.0, gt=0, le=200)
    """A forced beam that a report shows to be this far below the best one is dropped."""
    control: bool = True
    """Whether the node offers the beam control. Without it, the xApp only observes."""

    def create_grid(self, geometry: ArrayGeometry) -> BeamGridSettings:
        """Raises `ValueError` if a report cannot name that many beams."""
        columns, rows = self.columns or geometry.columns, self.rows or geometry.rows
        if not 2 <= columns * rows <= MAX_BEAMS["csi-rs"]:
            raise ValueError(
                f"rc: expected 2 to {MAX_BEAMS['csi-rs']} beams, got {rows} × {columns}; "
                "set rc.rows and rc.columns"
            )
        if columns * rows <= MAX_BEAMS["ssb"]:
            return BeamGridSettings(columns=columns, rows=rows)
        return BeamGridSettings(columns=columns, rows=rows, signal="csi-rs")


def round_to_report_interval(period_ms: int) -> int:
    """Return the shortest interval of at least `period_ms`, or else the longest one."""
    return next((ms for ms in REPORT_INTERVALS_MS if ms >= period_ms), REPORT_INTERVALS_MS[-1])
