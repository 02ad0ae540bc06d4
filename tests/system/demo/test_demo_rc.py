import json

import pytest


@pytest.mark.slow
def test_demo_over_e2sm_rc_changes_beams_and_loses_less_rsrp_than_hold(start_demo, tmp_path):
    demo = start_demo("smooth", "--e2sm=rc", "--seconds=6", "--json", path := tmp_path / "out.json")
    assert demo.wait_for_exit() == 0, demo.output
    results = json.loads(path.read_text())
    assert results["controls_applied"] > 50
    assert results["rsrp_loss_db"]["xapp"] < results["rsrp_loss_db"]["hold"]
