import numpy as np
import pytest
from pytest import approx

from e2sim.cell import Cell
from e2sim.scene.scenario import load_scenario
from xapp.errors import InputError


@pytest.fixture
def create_trace_cell(tmp_path):
    def create_from_rows(rows, header="time_s,ue,aoa_deg", **overrides):
        path = tmp_path / "trace.csv"
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        quiet = {"trace": path, "blockage.per_minute": 0, "array.antennas": 8}
        return Cell(load_scenario(None, quiet | overrides), history=True)

    return create_from_rows


@pytest.mark.parametrize("start_s", [0, 57.6, 1_800_000_000])
def test_a_run_starts_at_the_first_row_and_ues_keep_their_own_times(create_trace_cell, start_s):
    rows = [(start_s + 0.1 * k, "van", 2.0 * k) for k in range(5)]
    rows += [(start_s + 0.2 + 0.1 * k, "bike", -30.0 - k) for k in range(5)]
    cell = create_trace_cell(rows)
    cell.advance(0.3)
    assert [(ue.label, ue.true_deg) for ue in cell.get_ue_views()] == [
        ("van", approx(6)),
        ("bike", approx(-31)),
    ]
    cell.advance(1)
    slots = cell.history.slots()
    spans = [slots["time_s"][slots["ue"] == ue][[0, -1]] for ue in (1, 2)]
    assert np.array(spans) == approx(np.array([[0.001, 0.399], [0.201, 0.599]]))


def test_a_long_trace_is_followed_between_its_rows(create_trace_cell):
    cell = create_trace_cell([(t, 1, 60 * np.sin(t)) for t in np.arange(0, 3, 0.01).round(2)])
    cell.advance(3)
    slots = cell.history.slots()
    assert slots["true_deg"] == approx(60 * np.sin(slots["time_s"]), abs=1e-3)


def test_ue_is_absent_during_a_long_gap(create_trace_cell):
    times_s = [0, 0.1, 0.2, 3.0, 3.1, 3.2]
    soundings = create_trace_cell([(time_s, "a", 10) for time_s in times_s]).advance(4).records
    assert soundings["attach"].tolist() == [0] * 5 + [1] * 5


def test_the_strongest_path_of_a_sounding_is_the_motion(create_trace_cell):
    rows = [(t, 1, aoa_deg, snr_db) for t in (0, 1) for aoa_deg, snr_db in ((-20, 3), (40, 9))]
    cell = create_trace_cell(rows, "time_s,ue,aoa_deg,snr_db")
    cell.advance(0.1)
    assert cell.get_ue_views()[0].true_deg == approx(40)


def test_ues_selects_the_first_arrivals(create_trace_cell):
    cell = create_trace_cell([(0.1, "a", 1), (1, "a", 2), (0, "b", 3), (1, "b", 4)], ues=1)
    cell.advance(0.2)
    assert [ue.label for ue in cell.get_ue_views()] == ["b"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 1, 5), (0, 2, 6)], "two or more times"),
        ([(0, 1, 5), (1, 1, 95)], "column aoa_deg"),
        ([(t, ue, 0) for ue in range(4097) for t in (0, 1)], "at most 4096 UEs"),
    ],
)
def test_a_bad_trace_is_refused(create_trace_cell, rows, message):
    with pytest.raises(InputError, match=message):
        create_trace_cell(rows)
