import pytest

from e2sim.demo.display import TerminalDisplay
from e2sim.demo.results import ARM_LABELS, ResultAggregator


def test_a_label_is_neither_markup_nor_an_escape_code_in_the_terminal(capsys):
    with TerminalDisplay(seconds=1) as display:
        display.print_message("[red]car[/x] \x1b[2J")
    assert capsys.readouterr().out == "[red]car[/x] ?[2J\n"


def test_results_without_a_status_are_none():
    results = ResultAggregator().compute_results()
    assert results["rsrp_loss_db"]["xapp"] is results["gain_loss_db"]["xapp"] is None
    assert results["loop_ms"]["p50"] is results["sounding_period_ms"] is None


def test_results_pool_losses_over_slots_and_latency_over_controls():
    aggregator = ResultAggregator()
    counter_names = "time_s", "indications", "controls_applied", "fallbacks", "behind_s"
    for name, slot_count, loop_ms in ("a", 100, range(1, 91)), ("b", 300, [500] * 10):
        totals = {"slots": slot_count, "gain": 100.0, "rsrp_loss_db": 50.0}
        status = dict.fromkeys(counter_names, 1) | {"name": name, "loop_ms": loop_ms}
        status |= {"totals": dict.fromkeys(ARM_LABELS, totals), "controls_refused": {}}
        aggregator.add_status(
            status | {"scans": {"full": 10}, "sounding_period_ms": slot_count / 10}
        )
    results = aggregator.compute_results()
    assert results["gain_loss_db"]["xapp"] == pytest.approx(3.0103)
    assert results["rsrp_loss_db"]["ru_tracker"] == 0.25
    assert results["sounding_period_ms"] == 20
    assert results["loop_ms"] == {"p50": 50, "p99": 500}
