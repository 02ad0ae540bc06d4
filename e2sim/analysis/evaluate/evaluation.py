"""One evaluation: its runs, its figures and its output files."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from e2sim.analysis.evaluate.example_run import record_example_run
from e2sim.analysis.evaluate.experiment import compute_experiment_digests
from e2sim.analysis.evaluate.figures.registry import bind_figures, list_figure_names
from e2sim.analysis.evaluate.figures.style import FORMATS, render_figure
from e2sim.analysis.evaluate.jump import run_jump_experiment
from e2sim.analysis.evaluate.output_directory import OutputDirectory
from e2sim.analysis.evaluate.plan import EvaluationPlan
from e2sim.analysis.evaluate.report import render_page
from e2sim.analysis.evaluate.report_data import ReportData
from e2sim.analysis.evaluate.results import aggregate_results
from e2sim.analysis.evaluate.runs import (
    RunSpec,
    compile_cell_kernels,
    compile_xapp_kernels,
    execute_run,
)
from e2sim.analysis.evaluate.tables import TABLE_ENCODERS
from e2sim.analysis.evaluate.workers import WorkerPool, start_workers

PAGE_NAME = "index.html"
_PAPER_ROUTE_DURATION_S = 45.0

type _Jobs = Mapping[Any, Callable[[], Any]]


def run_evaluation(
    plan: EvaluationPlan, output_path: Path, worker_count: int, overwrite: bool = False
) -> ReportData:
    """Execute `plan`. No file is written until all are ready."""
    output = OutputDirectory(output_path, compute_experiment_digests(plan), overwrite)
    figure_paths = (
        _format_figure_path(name, suffix) for name in list_figure_names(plan) for suffix in FORMATS
    )
    output.check_writable([PAGE_NAME, *TABLE_ENCODERS, *figure_paths])
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    progress = Progress(*columns, console=console, refresh_per_second=2, speed_estimate_period=120)
    with start_workers(worker_count) as pool, progress:
        run_stage = partial(_run_stage, pool, progress)
        run_stage("Loading kernels", _create_compilation_jobs(plan))
        outputs = run_stage("Running the loop", _create_simulation_jobs(plan))
        results = aggregate_results(plan, outputs)
        data = ReportData(plan, results, outputs["example"], outputs.get("jump"))
        figure_jobs = {
            name: partial(render_figure, draw) for name, draw in bind_figures(data).items()
        }
        figures = run_stage("Drawing figures", figure_jobs)
    files = {name: encode(plan, results) for name, encode in TABLE_ENCODERS.items()}
    files[PAGE_NAME] = render_page(data, {name: figures[name]["svg"] for name in figure_jobs})
    for name in figure_jobs:
        files |= {_format_figure_path(name, suffix): figures[name][suffix] for suffix in FORMATS}
    output.write_files(files)
    return data


def _format_figure_path(name: str, suffix: str) -> str:
    return f"figures/{name}.{suffix}"


def _create_compilation_jobs(plan: EvaluationPlan) -> _Jobs:
    """The cell's kernels and the xApp's, so that an empty cache is filled on two cores."""
    runs = [run for case in plan.scenes.values() for run in case.list_runs(1)]
    return {
        "cell": partial(compile_cell_kernels, [run for run in runs if run.method is None]),
        "xapp": partial(compile_xapp_kernels, [run for run in runs if run.method]),
    }


def _create_simulation_jobs(plan: EvaluationPlan) -> _Jobs:
    """In order of decreasing cost, so that the workers finish together."""
    route_duration_s = _PAPER_ROUTE_DURATION_S if plan.reproduces_paper else None
    jobs: dict[Any, Callable[[], Any]] = {
        "example": partial(record_example_run, plan.main_case, route_duration_s)
    }
    if plan.reproduces_paper:
        jobs["jump"] = partial(run_jump_experiment, plan.scenes["jump"].setup)
    scene_setups = {case.setup for case in plan.scenes.values()}
    for run in sorted(plan.list_runs(), key=_estimate_cost, reverse=True):
        jobs[run] = partial(
            execute_run, run, per_ue=plan.pairing_unit == "UEs" or run.setup in scene_setups
        )
    return jobs


def _estimate_cost(job_key: object) -> float:
    return job_key.relative_cost if isinstance(job_key, RunSpec) else 1.0


def _run_stage(pool: WorkerPool, progress: Progress, title: str, jobs: _Jobs) -> dict[Any, Any]:
    task, outputs = progress.add_task(title, total=sum(map(_estimate_cost, jobs))), {}
    if not progress.console.is_terminal:  # rich writes the bars to a pipe only at the end
        progress.console.print(f"{title} ...")
    for key, result in pool.run_jobs(jobs):
        outputs[key] = result
        progress.advance(task, _estimate_cost(key))
    progress.update(task, total=1, completed=1)
    return outputs
