"""The paper's angle jump, recorded per sounding for each method, with and without the fallback."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from e2sim.analysis.evaluate.runs import create_loop
from e2sim.analysis.evaluate.setups import RunSetup
from e2sim.cell import Cell
from e2sim.scene.settings import SLOT_S
from e2sim.scoring.views import UeView
from xapp.arrays import FloatArray, Records
from xapp.prediction.names import DEFAULT_METHOD, Method
from xapp.prediction.settings import WlrSettings
from xapp.prediction.wlr import WINDOW, fit_line, push_sample
from xapp.radio.scan import Scan

RECOVERED_DB = 1.0

# The values printed in the paper: its Figures 4 to 7, and sections 5.2 to 5.4.
PRINTED_FORECAST_DEG = {"paper": 49.9, "baseline": 62.7}
PRINTED_SNR_DB = {"paper": 23.98, "baseline": -8.75}
PRINTED_FALLBACKS = 3


@dataclass(frozen=True, slots=True)
class JumpRun:
    """One run through the jump."""

    slots: Records
    """SLOT records."""
    ideal_snr_db: FloatArray
    """The SNR of a beam at the true angle, in each slot."""
    scan: Records
    """The `Scan` of each sounding. The next three fields are also per sounding; NaN is absent."""
    measured_deg: FloatArray
    forecast_deg: FloatArray
    """The active control's angle at the sounding, computed from earlier soundings only."""
    centre_deg: FloatArray

    @property
    def loss_db(self) -> FloatArray:
        loss_db: FloatArray = self.ideal_snr_db - self.slots["snr_db"]
        return loss_db

    @property
    def fallback_count(self) -> int:
        return int((self.scan > Scan.WINDOWED).sum())


class WindowFit(NamedTuple):
    """A fit to a window, with time in soundings from the newest."""

    aoa_deg: float
    step_deg: float
    sample_count: int


@dataclass(frozen=True, slots=True)
class JumpExperiment:
    runs: Mapping[tuple[str, bool], JumpRun]
    """By method, and by whether the O-RU may fall back to a full scan."""
    period_s: float
    half_width_deg: float
    true_deg: FloatArray
    """At each sounding."""
    wlr: WlrSettings

    @property
    def paper(self) -> JumpRun:
        return self.runs["paper", True]

    @property
    def index(self) -> int:
        """The first sounding after the jump."""
        return int(np.abs(np.diff(self.true_deg)).argmax()) + 1

    def get_slot_times(self, run: JumpRun) -> FloatArray:
        """The time of each slot, in soundings."""
        soundings: FloatArray = np.round(run.slots["time_s"] / self.period_s, 6)
        return soundings

    def compute_mean_after_jump(self, run: JumpRun, values: FloatArray) -> float:
        """The mean of the per-slot `values`, over the two soundings that follow the jump."""
        soundings_since_jump = self.get_slot_times(run) - self.index
        return float(values[(soundings_since_jump > 0) & (soundings_since_jump <= 2)].mean())

    def compute_recovery_time(self, run: JumpRun) -> float | None:
        """The soundings from the jump until the loss stays within `RECOVERED_DB`, or None."""
        is_misaligned = run.loss_db > RECOVERED_DB
        if is_misaligned[-1]:
            return None
        soundings_since_jump = self.get_slot_times(run)[1:][is_misaligned[:-1]] - self.index
        return float(soundings_since_jump.max(initial=0))

    def fit_window(self, newest_index: int, clustered: bool) -> WindowFit:
        """The O-RU's clustered WLR at `newest_index`, or the baseline's unclustered line."""
        window = np.zeros(1, WINDOW)[0]
        jump_deg, gamma = (self.wlr.jump_deg, self.wlr.gamma) if clustered else (np.inf, 0.0)
        for index, aoa_deg in enumerate(self.paper.measured_deg[: newest_index + 1].tolist()):
            push_sample(window, float(index), aoa_deg, jump_deg)
        aoa_deg, step_deg, _ = fit_line(window, self.wlr.window, gamma)
        return WindowFit(aoa_deg, step_deg, min(int(window["sample_count"]), self.wlr.window))


def run_jump_experiment(setup: RunSetup) -> JumpExperiment:
    """Run both of the paper's methods with and without the fallback, and the default with it."""
    variants: list[tuple[Method, bool]] = [(DEFAULT_METHOD, True)]
    variants += [
        (method, fallback) for method in ("paper", "baseline") for fallback in (True, False)
    ]
    runs = {
        (str(method), fallback): _record_jump_run(
            setup.apply_override("ru.fallback", fallback), method
        )
        for method, fallback in variants
    }
    slots, period_ms = runs[variants[0]].slots, setup.scenario.sounding.period_ms
    true_deg = np.interp(_list_sounding_times(setup), slots["time_s"], slots["true_deg"])
    half_width_deg = setup.scenario.ru.half_width_deg
    return JumpExperiment(runs, period_ms * SLOT_S, half_width_deg, true_deg, setup.settings.paper)


def _list_sounding_times(setup: RunSetup) -> FloatArray:
    slots = round(setup.scenario.seconds / SLOT_S)
    return np.arange(0, slots + 1, setup.scenario.sounding.period_ms) * SLOT_S


def _record_jump_run(setup: RunSetup, method: Method) -> JumpRun:
    cell = Cell(setup.scenario, compare=["oracle"], history=True)
    loop = create_loop(cell, setup.settings, method)
    views: list[UeView] = []
    for time_s in _list_sounding_times(setup):
        loop.run(time_s)  # the control that answers this sounding is still in the fronthaul
        views += cell.get_ue_views()
    assert cell.history
    soundings = np.concatenate([batch.records for batch in cell.history.soundings])
    return JumpRun(
        slots=cell.history.slots("xapp"),
        ideal_snr_db=cell.history.slots("oracle")["snr_db"],
        scan=soundings["scan"],
        measured_deg=np.where(soundings["path_count"], soundings["aoa_deg"][:, 0], np.nan),
        forecast_deg=np.array([view.forecast_deg for view in views], np.float64),
        centre_deg=np.array([view.scan_centre_deg for view in views], np.float64),
    )
