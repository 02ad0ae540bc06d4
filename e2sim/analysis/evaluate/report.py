"""`index.html`: one file, with embedded figures and no script."""

import base64
import math
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import jinja2

from e2sim.analysis.evaluate import findings
from e2sim.analysis.evaluate.estimates import DISPLAYED_METRICS, METRICS, MeanEstimate
from e2sim.analysis.evaluate.example_run import MAX_EXAMPLE_UES, WRONG_PATH_DEG
from e2sim.analysis.evaluate.figures.registry import format_sweep_figure_name
from e2sim.analysis.evaluate.figures.style import FORMATS
from e2sim.analysis.evaluate.plan import CHANNEL_TITLES
from e2sim.analysis.evaluate.report_data import ReportData
from e2sim.analysis.evaluate.results import LAYER_TITLES
from e2sim.analysis.evaluate.setups import format_value, resolve_parameter
from e2sim.scene.scenario import Scenario
from e2sim.scene.sources import describe_input_file
from xapp.control.settings import ControlSettings

MAX_LISTED_UES = 32


def render_page(data: ReportData, svgs: Mapping[str, bytes]) -> bytes:
    """Figures are embedded as `img` elements, in which a browser runs no script."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_estimate=format_estimate,
        describe_scenario=describe_scenario,
        describe_settings=describe_settings,
        describe_input_file=describe_input_file,
    )
    environment.globals.update(
        CHANNEL_TITLES=CHANNEL_TITLES,
        LAYER_TITLES=LAYER_TITLES,
        DISPLAYED_METRICS=DISPLAYED_METRICS,
        METRICS=METRICS,
        MAX_LISTED_UES=MAX_LISTED_UES,
        MAX_EXAMPLE_UES=MAX_EXAMPLE_UES,
        WRONG_PATH_DEG=WRONG_PATH_DEG,
        images={name: base64.b64encode(svg).decode() for name, svg in svgs.items()},
        FIGURE_FORMATS=FORMATS,
        plan=data.plan,
        results=data.results,
        styles=data.styles,
        resolve_parameter=resolve_parameter,
        format_sweep_figure_name=format_sweep_figure_name,
    )
    template = environment.get_template("paper.html" if data.jump else "scenario.html")
    html = template.render(data=data, findings=findings, version=version("beam-xapp"))
    return html.encode(errors="replace")


def format_estimate(estimate: MeanEstimate, metric_name: str) -> tuple[str, str]:
    """The mean and the interval as text, in the metric's unit."""
    metric = METRICS[metric_name]
    decimals = metric.decimals if abs(metric.scale * estimate.mean) < 10 else 1
    mean, ci95 = (f"{metric.scale * value:z.{decimals}f}".replace("-", "−") for value in estimate)
    return (
        "–" if math.isnan(estimate.mean) else mean,
        "" if math.isnan(estimate.ci95) else f"±{ci95}",
    )


def describe_scenario(scenario: Scenario) -> str:
    """The main parameters of a scenario, as one sentence."""
    channel, array, sounding = scenario.channel, scenario.array, scenario.sounding
    is_line_array = array.rows * array.polarisations == 1
    shape = f"{array.rows} × {array.antennas} × {array.polarisations}"
    parts = [
        _describe_motion(scenario),
        f"{array.antennas} antennas" if is_line_array else f"a panel of {shape}",
        f"{sounding.period_ms} ms soundings",
        *["scheduled by the xApp"] * (sounding.schedule == "xapp"),
        f"{1000 * scenario.loop_delay_s:g} ms of loop delay",
        "SNR from the link budget" if channel.snr_db is None else f"{channel.snr_db:g} dB SNR",
        *([] if scenario.paths or scenario.site else _describe_stochastic_paths(scenario)),
        f"{scenario.ru.scan} scans",
        f"{scenario.seconds:g} s a run",
    ]
    return ", ".join(parts)


def _describe_motion(scenario: Scenario) -> str:
    if path := scenario.trace or scenario.paths:
        return f"The UEs of {path.name}"
    if scenario.site:
        return "The bundled ray-traced site"
    ue_count = len(scenario.list_ue_groups())
    return "1 UE" if ue_count == 1 else f"{ue_count} UEs"


def _describe_stochastic_paths(scenario: Scenario) -> Iterator[str]:
    channel = scenario.channel
    if channel.reflections:
        yield f"{channel.reflections} reflections with {channel.scatter:g} of the direct power"
    else:
        yield "no reflections"
    if scenario.blockage.per_minute:
        yield f"{scenario.blockage.per_minute:g} blockages a minute"


def describe_settings(settings: ControlSettings) -> str:
    """The xApp's settings that differ from the defaults, as `key = value` pairs."""

    def flatten_table(table: Mapping[str, Any], prefix: str) -> Iterator[str]:
        for key, value in table.items():
            if isinstance(value, Mapping):
                yield from flatten_table(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key} = {format_value(value)}"

    changed = settings.model_dump(exclude={"method"}, exclude_defaults=True)
    return ", ".join(flatten_table(changed, ""))
