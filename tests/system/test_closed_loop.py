"""The three commands as real processes, over real sockets."""

import pytest

from e2sim.demo.results import compute_gain_loss_db
from tests.system.harness import LocalDeployment

CONTROLLED = ("control", "corrected")

pytestmark = pytest.mark.slow


@pytest.fixture
def deployment(tmp_path):
    with LocalDeployment(tmp_path) as deployment:
        yield deployment


def measure_losses_db(node, seconds):
    """Each arm's gain loss over the next `seconds` of the scene."""
    start = node.wait_for_status()
    end = node.wait_for_status(lambda status: status["time_s"] >= start["time_s"] + seconds)
    return {
        arm: compute_gain_loss_db({key: totals[key] - start["totals"][arm][key] for key in totals})
        for arm, totals in end["totals"].items()
    }


def test_controls_steer_beam_and_scan_and_the_radio_outlives_the_xapp(deployment, tmp_path):
    scenario = tmp_path / "pass.toml"
    scenario.write_text(
        "[array]\nantennas = 64\n[sounding]\nperiod_ms = 40\n[channel]\nscatter = 0.05\n"
        '[ru]\nscan = "windowed"\n[[users]]\ncount = 4\nspeed_kmh = 90\ndistance_m = 20\n'
    )
    ric, node, xapp = (
        deployment.start_ric(),
        deployment.start_nodes("--await-xapp", scenario),
        deployment.start_xapp(method="paper"),
    )
    node.wait_for_controls(10)

    # The paper's controls may not be corrected, so the beam is exactly what the xApp sent.
    status = node.wait_for_status(lambda status: status["ues"][0]["source"] == "control")
    assert status["ues"][0]["steered_deg"] == pytest.approx(status["ues"][0]["forecast_deg"])
    assert status["ues"][0]["steered_deg"] != status["ues"][0]["measured_deg"]
    losses = measure_losses_db(node, 3)
    assert losses["xapp"] < losses["hold"] / 2

    # An angle that is held for 0.4 s falls degrees behind, and takes the scan window with it.
    def list_lagging_ues(status):
        return [
            ue for ue in status["ues"] if abs((ue["scan_centre_deg"] or 0) - ue["true_deg"]) > 3
        ]

    assert ric.put_policy(method="hold", report_period_ms=400) == 202
    node.wait_for_status(
        lambda now: any(
            ue["scan_centre_deg"] == ue["forecast_deg"] is not None for ue in list_lagging_ues(now)
        )
    )
    assert ric.delete_policy() == 202
    node.wait_for_status(lambda status: not list_lagging_ues(status))

    xapp.kill()
    uncontrolled = node.wait_for_status(
        lambda status: not any(ue["source"] in CONTROLLED for ue in status["ues"])
    )
    node.wait_for_status(lambda status: status["time_s"] > uncontrolled["time_s"] + 0.5)
    losses = measure_losses_db(node, 2)
    assert losses["xapp"] == pytest.approx(losses["ru_tracker"], abs=0.02)
    assert losses["xapp"] < losses["hold"] / 2

    xapp.start()
    node.wait_for_controls()


@pytest.mark.parametrize("order", [("node", "xapp", "ric"), ("xapp", "ric", "node")])
def test_the_parts_start_in_any_order(deployment, order):
    """Each process is ready, and has failed to reach the others, before the next starts."""
    start = {
        "node": deployment.start_nodes,
        "xapp": deployment.start_xapp,
        "ric": deployment.start_ric,
    }
    processes = {}
    for name in order:
        processes[name] = process = start[name]()
        (process.wait_for_status if name == "node" else process.wait_until_ready)()
    assert processes["node"].wait_for_controls()["subscribers"] == ["beam-xapp"]
    assert [processes[name].stop() for name in order] == [0, 0, 0]
    assert "Traceback" not in deployment.format_logs()


def test_the_loop_closes_again_after_the_ric_or_the_node_is_killed(deployment):
    ric, node, _ = deployment.start_ric(), deployment.start_nodes(nodes=2), deployment.start_xapp()
    node.wait_for_controls()
    ric.kill()
    node.wait_for_status(lambda status: not status["connected"])
    ric.start()
    node.wait_for_controls()
    node.restart().wait_for_controls()
    assert len(ric.list_subscriptions()) == 2
