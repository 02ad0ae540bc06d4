"""The format of `e2sim bench`'s results. Timings are not asserted."""

import json
import sys

import pytest

from e2sim.__main__ import main
from e2sim.analysis.bench.command import measure_command
from tests.command import run
from xapp.errors import InputError


@pytest.mark.slow
def test_each_row_has_a_peer_and_a_ue_allocates_under_32_kb(tmp_path, monkeypatch):
    monkeypatch.setattr("e2sim.analysis.bench.controller._SOUNDING_COUNT", 40)
    completed = run(main, "bench", "controller", "--json", tmp_path / "rows.json")
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert {"xapp_paper", "xapp_default"} < rows.keys()
    for name, row in rows.items():
        assert f"{name} " in completed.out
        assert row["speedup"] == pytest.approx(row["ours"] / row["peer"])
        assert row["unit"] == "UE reports/s"
    assert rows.pop("xapp_site")["site_weight"] > 0
    assert all(0 < row["kb_a_ue"] <= 32 for row in rows.values())


def test_a_missing_peer_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "doa_py", None)
    completed = run(main, "bench", "music")
    assert (completed.status, "pip install doa_py" in completed.err) == (1, True)


@pytest.mark.slow
def test_peak_memory_excludes_the_parent_process():
    parent_buffer = b"x" * 300_000_000
    assert 5 < measure_command("xapp", "--help", runs=1).peak_mb < len(parent_buffer) / 1e6 / 2
    with pytest.raises(InputError, match="No such command"):
        measure_command("xapp", "absent")
