"""E2SM-RC through real processes and sockets."""

import csv

import pytest

from tests.command import run
from tests.system.harness import LocalDeployment
from xapp.__main__ import main

pytestmark = pytest.mark.slow


def list_sources(status):
    return {ue["source"] for ue in status["ues"]}


def test_one_xapp_steers_both_kinds_of_node_releases_on_stop_and_records(tmp_path):
    pcap, export = tmp_path / "run.pcap", tmp_path / "reports.csv"
    scenario = tmp_path / "cell.toml"
    scenario.write_text("[array]\nantennas = 32\n[rc]\ndrop_db = 200\n[[users]]\ncount = 2\n")
    with LocalDeployment(tmp_path) as deployment:
        ric = deployment.start_ric()
        rc_node = deployment.start_nodes(scenario, "--e2sm=rc")
        beam_node = deployment.start_nodes("--ues=2", "--antennas=16")
        xapp = deployment.start_xapp("--record", pcap, beam_grids='[{"columns": 32}]')
        rc_node.wait_for_controls(6)
        beam_node.wait_for_controls()
        models = [view["service_model"] for view in xapp.get_view()["nodes"].values()]
        assert sorted(models) == ["beam", "rc"]
        assert 'beam_xapp_beam_forecasts_total{rank="1"}' in str(xapp.get_metrics())

        ric.put_policy(observe_only=True)
        rc_node.wait_for_status(lambda status: "control" not in list_sources(status))
        ric.delete_policy()
        rc_node.wait_for_status(lambda status: list_sources(status) == {"control"})
        xapp.stop()
        rc_node.wait_for_status(lambda status: "control" not in list_sources(status), timeout_s=5)
        assert ric.list_subscriptions() == []

    assert "top-1" in run(main, "replay", pcap, "--export", export).out
    rows = [row for row in csv.DictReader(export.read_text().splitlines()) if row["beam"]]
    assert {row["aoa_deg"] for row in rows} == {""}
    assert all(-156 < int(row["rsrp_dbm"]) < -30 for row in rows)
    assert 0 <= int(rows[-1]["predicted_beam"]) < 32
