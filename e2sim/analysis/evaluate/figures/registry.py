"""The figures of an evaluation, by file name."""

from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from e2sim.analysis.evaluate.figures import jump, rsrp, scene, scores
from e2sim.analysis.evaluate.plan import CHANNEL_TITLES, EvaluationPlan
from e2sim.analysis.evaluate.report_data import ReportData
from e2sim.analysis.evaluate.setups import resolve_parameter

_JUMP_FIGURES = {
    "clustering": jump.plot_clustering,
    "jump": jump.plot_forecasts,
    "fallback": jump.plot_fallback,
    "beam-source": jump.plot_beam_source,
    "snr": jump.plot_snr,
}
_COMMON_FIGURE_NAMES = (
    "sounding-period",
    "rsrp-loss",
    "rsrp-cdf",
    "gain-loss",
    "metrics",
    "routes",
    "heat-map",
    "timeline",
)


def format_sweep_figure_name(parameter: str) -> str:
    """`parameter` is a validated model key, so it is safe in a file name."""
    return f"sweep-{parameter}"


def list_figure_names(plan: EvaluationPlan) -> list[str]:
    """Every name that `bind_figures` can return for `plan`."""
    jump_names = _JUMP_FIGURES if plan.reproduces_paper else ()
    return [*_COMMON_FIGURE_NAMES, *jump_names, *map(format_sweep_figure_name, plan.sweeps)]


def bind_figures(data: ReportData) -> dict[str, Callable[[], Figure]]:
    """A picklable function for each figure. An empty cell has only the figures of its sweeps."""
    plan, results, styles = data.plan, data.results, data.styles
    figures: dict[str, Callable[[], Figure]] = {}
    if data.has_scores:
        titles = CHANNEL_TITLES if plan.reproduces_paper else {plan.main_case.scene: ""}
        panels = {title: data.get_scores(name) for name, title in titles.items()}
        figures["metrics"] = partial(scores.plot_metrics, results[plan.main_case].scores, styles)
        figures["rsrp-loss"] = partial(scores.plot_losses, panels, "rsrp_loss_db", styles)
        figures["gain-loss"] = partial(scores.plot_losses, panels, "gain_loss_db", styles)
        cdfs = results[plan.scenes[next(iter(titles))]].loss_cdfs
        figures["rsrp-cdf"] = partial(rsrp.plot_loss_cdf, cdfs, styles)
        curve = {float(case.value): results[case].scores for case in plan.period_cases}
        is_scheduled = plan.period_cases[0].setup.scenario.sounding.schedule == "xapp"
        figures["sounding-period"] = partial(rsrp.plot_period_curve, curve, styles, is_scheduled)
    if data.example:
        figures["routes"] = partial(scene.plot_routes, data.example)
        figures["heat-map"] = partial(scene.plot_heat_map, data.example)
        figures["timeline"] = partial(scene.plot_timeline, data.example, styles)
    if data.jump:
        figures |= {name: partial(plot, data.jump) for name, plot in _JUMP_FIGURES.items()}
    for name, cases in plan.sweeps.items():
        points = {case.value: results[case].scores for case in cases}
        plot_sweep = partial(scores.plot_sweep, resolve_parameter(name).axis_label, points, styles)
        figures[format_sweep_figure_name(name)] = plot_sweep
    return figures
