import socket
import subprocess
import sys

import pytest

from e2sim.node.scores import format_scores
from tests.e2sim.cells import create_angle_route, create_cell, create_control


def test_table_has_each_arms_figures_and_dashes_for_missing_ones():
    cell = create_cell(create_angle_route(0), compare=["oracle"])
    cell.advance(0)
    cell.apply(create_control(3, 0))
    cell.advance(0.1)
    heading, _, *lines = format_scores("gnb", cell.summary()).splitlines()
    rows = {arm: cells for arm, *cells in map(str.split, lines)}
    assert heading == "gnb: 0.1 s, 11 soundings, 1 beams applied"
    assert rows["xapp"][0] == f"{cell.summary().rsrp_loss_db['xapp']:.3f}"
    assert rows["xapp"][3:] == ["3.000", "10.000"]
    assert rows["oracle"] == ["0.000"] * 4 + ["-"]


@pytest.mark.slow
def test_node_ends_with_its_scores():
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"tcp://127.0.0.1:{closed_port.getsockname()[1]}"
        command = [sys.executable, "-m", "e2sim", "node", "jump", "--seconds", "0.2", "--e2", url]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    arms = [line.split()[0] for line in output.splitlines()[2:]]
    assert arms == ["xapp", "ru_only", "ru_tracker", "hold"]
