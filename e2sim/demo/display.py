"""The demo in the terminal: a live table, or plain lines in a pipe, and then the results."""

import sys
import time
from typing import Any, Self

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from e2sim.demo.results import ARM_LABELS, ResultAggregator

MAX_ROWS = 16
_TABLE_PERIOD_S = 0.25
_LINE_PERIOD_S = 2.0
_COLUMNS = ("True deg", "Measured", "Forecast", "xApp dB", "Tracker dB")
_LOSS_KEYS = ("rsrp_loss_db", "gain_loss_db")
_SOURCE_LABELS = {"none": "-", "control": "xApp", "corrected": "xApp"}


class TerminalDisplay:
    def __init__(self, seconds: float) -> None:
        self._duration_s = seconds
        self._console = Console(highlight=False)
        self._live = Live(console=self._console, auto_refresh=False)
        self._next_refresh_s = 0.0
        self._last_table = Table()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def print_message(self, text: str) -> None:
        self._console.print(_sanitize_text(text), soft_wrap=True)

    def show_progress(self, aggregator: ResultAggregator) -> None:
        """Draw the UE table, at a limited rate and only until a node finishes."""
        is_ending = any(node["finished"] for node in aggregator.nodes.values())
        if is_ending or time.monotonic() < self._next_refresh_s:
            return
        self._last_table = self._build_ue_table(aggregator)
        if self._console.is_interactive:
            self._next_refresh_s = time.monotonic() + _TABLE_PERIOD_S
            self._live.start()
            self._live.update(
                Group(self._last_table, self._format_progress(aggregator)), refresh=True
            )
        else:
            self._next_refresh_s = time.monotonic() + _LINE_PERIOD_S
            self._console.print(self._format_progress(aggregator), soft_wrap=True)

    def show_results(self, aggregator: ResultAggregator) -> None:
        self._live.update(Group())
        self._live.stop()
        results = aggregator.compute_results()
        losses = Table("Steered by", box=box.SIMPLE_HEAD, show_edge=False)
        losses.add_column("RSRP loss", justify="right")
        losses.add_column("Gain loss", justify="right")
        for arm, name in ARM_LABELS.items():
            cells = (f"{_format_number(results[key][arm], 3)} dB" for key in _LOSS_KEYS)
            losses.add_row(name, *cells, style="bold" if arm == "xapp" else None)
        self._console.print(self._last_table, "", losses, "")
        self.print_message(
            f"{results['indications']:,} indications and {results['controls_applied']:,} controls "
            f"applied in {results['seconds']:.1f} s. "
            f"Mean sounding period: {_format_number(results['sounding_period_ms'], 0)} ms."
        )
        if (loop_ms := results["loop_ms"])["p50"] is not None:
            latency = f"median {loop_ms['p50']:.1f} ms, p99 {loop_ms['p99']:.1f} ms"
            self.print_message(f"Loop latency, from sounding to beam: {latency}.")
        if behind_s := results["behind_real_time_s"]:
            self.print_message(f"The simulation fell {behind_s:.1f} s behind real time.")

    def _format_progress(self, aggregator: ResultAggregator) -> Text:
        results = aggregator.compute_results()
        losses = ", ".join(
            f"{name} {_format_number(results['rsrp_loss_db'][arm], 2)}"
            for arm, name in ARM_LABELS.items()
        )
        elapsed = f"{results['seconds']:4.1f}/{self._duration_s:g} s"
        latency = _format_number(results["loop_ms"]["p50"], 1)
        return Text(f"{elapsed}  RSRP loss dB: {losses}  loop {latency} ms")

    def _build_ue_table(self, aggregator: ResultAggregator) -> Table:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
        table.add_column("UE", no_wrap=True, overflow="crop", max_width=22)
        for heading in _COLUMNS:
            table.add_column(heading, justify="right", overflow="fold")
        table.add_column("Beam", overflow="fold")
        nodes = [aggregator.nodes[name] for name in sorted(aggregator.nodes)]
        rows = [(number, ue) for number, node in enumerate(nodes, 1) for ue in node["ues"]]
        for number, ue in rows[:MAX_ROWS]:
            label = ue["label"] if len(nodes) == 1 else f"{number}: {ue['label']}"
            table.add_row(_sanitize_text(label), *self._format_ue_cells(ue))
        return table

    def _format_ue_cells(self, ue: dict[str, Any]) -> list[str]:
        angles = (ue[f"{kind}_deg"] for kind in ("true", "measured", "forecast"))
        losses = (ue["rsrp_loss_db"][arm] for arm in ("xapp", "ru_tracker"))
        beam = _SOURCE_LABELS.get(ue["source"], "O-RU") + (", blocked" if ue["blocked"] else "")
        return [*(_format_number(value, 2) for value in (*angles, *losses)), beam]


def _sanitize_text(text: str) -> Text:
    """Text in the terminal's encoding, without rich markup or escape codes."""
    text = text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)
    return Text("".join(character if character.isprintable() else "?" for character in text))


def _format_number(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
