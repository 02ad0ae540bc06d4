"""Target checks and differences from the paper, computed from the results of this evaluation."""

from typing import NamedTuple

from e2sim.analysis.evaluate.jump import (
    PRINTED_FALLBACKS,
    PRINTED_FORECAST_DEG,
    PRINTED_SNR_DB,
    RECOVERED_DB,
    JumpExperiment,
)
from e2sim.analysis.evaluate.methods import BUILT_IN_STYLES
from e2sim.analysis.evaluate.plan import CHANNEL_TITLES
from e2sim.analysis.evaluate.report_data import ReportData
from xapp.prediction.names import DEFAULT_METHOD

_BASELINE_MIN_LOSS_DB = 20.0
_MAX_RECOVERY_SOUNDINGS = 2.0
_RICH_MAX_LOSS_DB = 0.1
_RICH_MAX_RATIO = 0.25


class TargetCheck(NamedTuple):
    description: str
    target: str
    measured: str
    met: bool


class PaperDifference(NamedTuple):
    topic: str
    printed: str
    measured: str
    explanation: str


def check_jump_targets(jump: JumpExperiment) -> list[TargetCheck]:
    baseline = jump.runs["baseline", False]
    loss_db, recovery = (
        jump.compute_mean_after_jump(baseline, baseline.loss_db),
        jump.compute_recovery_time(jump.paper),
    )
    return [
        TargetCheck(
            "Loss of the baseline without fallback, over the two soundings after the jump",
            f"at least {_BASELINE_MIN_LOSS_DB:g} dB",
            f"{loss_db:.1f} dB",
            loss_db >= _BASELINE_MIN_LOSS_DB,
        ),
        TargetCheck(
            f"DE-ACSW-R is back within {RECOVERED_DB:g} dB of the ideal beam",
            f"within {_MAX_RECOVERY_SOUNDINGS:g} soundings",
            _format_recovery_time(recovery, jump),
            recovery is not None and recovery <= _MAX_RECOVERY_SOUNDINGS,
        ),
    ]


def check_delay_targets(data: ReportData) -> list[TargetCheck]:
    """The default method's mean gain loss, against a fixed limit and against other methods'."""

    def check_loss(scene: str, rival: str | None, max_ratio: float = 1.0) -> TargetCheck:
        scores = data.get_scores(scene)
        loss_db, limit_db = scores[DEFAULT_METHOD]["gain_loss_db"].mean, _RICH_MAX_LOSS_DB
        description = f"{CHANNEL_TITLES[scene]}: loss of {DEFAULT_METHOD}"
        if rival:
            limit_db = max_ratio * scores[rival]["gain_loss_db"].mean
            description += (
                f" against {'a quarter of ' if max_ratio < 1 else ''}{BUILT_IN_STYLES[rival].label}"
            )
        return TargetCheck(
            description, f"at most {limit_db:.3f} dB", f"{loss_db:.3f} dB", loss_db <= limit_db
        )

    return [
        check_loss("rich", None),
        *(check_loss("rich", rival, _RICH_MAX_RATIO) for rival in ("ru_only", "paper", "codebook")),
        check_loss("mild", "ru_only"),
        check_loss("blockage", "ru_only"),
    ]


def list_paper_differences(data: ReportData, jump: JumpExperiment) -> list[PaperDifference]:
    return [
        _compare_jump_forecast(jump),
        _compare_snr_gain(jump),
        _compare_fallback_length(jump),
        _compare_multipath(data),
        _compare_loop_delay(data),
    ]


def _format_sounding_count(count: float) -> str:
    return f"{count:g} sounding{'' if count == 1 else 's'}"


def _format_recovery_time(recovery: float | None, jump: JumpExperiment) -> str:
    if recovery is None:
        return "never"
    return f"after {_format_sounding_count(recovery)} ({1000 * recovery * jump.period_s:.0f} ms)"


def _compare_jump_forecast(jump: JumpExperiment) -> PaperDifference:
    index, printed = jump.index, PRINTED_FORECAST_DEG
    paper, baseline = jump.paper.forecast_deg, jump.runs["baseline", True].forecast_deg
    return PaperDifference(
        "The forecast at the jump",
        f"For the sounding at which the angle drops, DE-ACSW-R gives {printed['paper']}° and the "
        f"baseline {printed['baseline']}° (Figure 4).",
        f"For that sounding they give {paper[index]:.1f}° and {baseline[index]:.1f}°, and the "
        f"truth is {jump.true_deg[index]:.1f}°. For the next they give {paper[index + 1]:.1f}° and "
        f"{baseline[index + 1]:.1f}°, and the truth is {jump.true_deg[index + 1]:.1f}°.",
        "No earlier sample predicts a jump, so the printed values must have used the sample that "
        "they forecast. We score only forecasts made before their sample.",
    )


def _compare_snr_gain(jump: JumpExperiment) -> PaperDifference:
    snr_db = {
        variant: jump.compute_mean_after_jump(run, run.slots["snr_db"])
        for variant, run in jump.runs.items()
    }
    recovery = _format_recovery_time(jump.compute_recovery_time(jump.runs["baseline", True]), jump)
    return PaperDifference(
        "Where the SNR gain comes from",
        f"After the jump the baseline has {PRINTED_SNR_DB['baseline']} dB and DE-ACSW-R has "
        f"{PRINTED_SNR_DB['paper']} dB (Figure 7).",
        f"Over the next two soundings they have {snr_db['baseline', False]:.2f} dB and "
        f"{snr_db['paper', True]:.2f} dB. But DE-ACSW-R without the fallback has "
        f"{snr_db['paper', False]:.2f} dB, and the baseline with it has "
        f"{snr_db['baseline', True]:.2f} dB and is back within {RECOVERED_DB:g} dB {recovery}.",
        "The paper's two systems differ in the predictor and in the fallback. A windowed scan "
        "cannot see a path that has left its window, so the fallback decides whether the beam "
        "recovers, and the predictor only how soon. How far a lost beam falls depends on the side "
        "lobe that the UE lands in.",
    )


def _compare_fallback_length(jump: JumpExperiment) -> PaperDifference:
    return PaperDifference(
        "The length of the fallback",
        f"Full MUSIC steers the beam for {PRINTED_FALLBACKS} soundings (Figures 5 and 6).",
        f"The scan falls back in {_format_sounding_count(jump.paper.fallback_count)} "
        f"of {len(jump.paper.scan)}.",
        "The paper gives neither its thresholds nor a formula for confidence. Ours repeats a "
        "low-confidence scan on the same snapshots, and then returns to the window.",
    )


def _compare_multipath(data: ReportData) -> PaperDifference:
    scores = data.get_scores("paper")
    paper, default, hold_last = scores["paper"], scores[DEFAULT_METHOD], scores["hold_last"]
    antennas = data.plan.scenes["paper"].setup.scenario.array.antennas
    return PaperDifference(
        "Forecasting on the paper's own channel",
        "DE-ACSW-R keeps a high SNR along the whole route. No RMSE, mean SNR gain or fallback "
        "rate is printed.",
        f"Its gain loss is {paper['gain_loss_db'].mean:.3f} dB, against "
        f"{hold_last['gain_loss_db'].mean:.3f} dB with no forecast at all, and "
        f"{paper['fallback_rate'].mean:.1%} of its scans fall back. The {DEFAULT_METHOD} method "
        f"loses {default['gain_loss_db'].mean:.3f} dB.",
        f"A beam of {antennas} antennas is far wider than a UE moves between soundings. The loss "
        "comes from reflections that rise above the direct path for a moment (see the heat map). "
        f"DE-ACSW-R follows each of them, while {DEFAULT_METHOD} keeps a track for each path.",
    )


def _compare_loop_delay(data: ReportData) -> PaperDifference:
    loss_db = {
        name: metrics["gain_loss_db"].mean for name, metrics in data.get_scores("mild").items()
    }
    delay_ms = 1000 * data.plan.scenes["mild"].setup.scenario.loop_delay_s
    return PaperDifference(
        "The loop's delay",
        "The SVR runs in the O-DU, 0.1 to 0.2 ms from the O-RU.",
        f"Through a RIC that takes {delay_ms:g} ms, on the mild channel, DE-ACSW-R loses "
        f"{loss_db['paper']:.3f} dB, the O-RU's WLR {loss_db['ru_only']:.3f} dB, and "
        f"{DEFAULT_METHOD} {loss_db[DEFAULT_METHOD]:.3f} dB.",
        "By the time a control arrives, the O-RU has newer soundings than the xApp had. DE-ACSW-R "
        f"as printed ignores them, while the O-RU corrects the controls of {DEFAULT_METHOD}.",
    )
