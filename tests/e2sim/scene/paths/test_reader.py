from dataclasses import asdict

import numpy as np
import pytest

from e2sim.scene.paths.reader import read_path_table
from e2sim.scene.paths.snapshots import MAX_SNAPSHOT_PATHS, group_snapshots
from e2sim.scene.paths.table import COLUMNS, PathTable
from e2sim.scene.scenario import load_scenario
from e2sim.scene.sources import describe_input_file
from tests.e2sim.scene.paths.tables import make_passing_table
from xapp.errors import InputError

TABLE = PathTable.concatenate(
    make_passing_table(ue + np.arange(4) * 10, range_m, 1 / range_m, ue, with_doppler=True)
    for ue in (1, 2)
    for range_m in (30, 60)
)


def test_csv_and_npz_give_the_same_snapshots_in_any_row_order(tmp_path, rng):
    TABLE.save_npz(tmp_path / "paths.npz")
    repeated = TABLE.select_rows(rng.permutation([*range(len(TABLE.gain)), 0, 1]))
    columns = {name: getattr(repeated, name) for name in COLUMNS if name != "gain"}
    columns |= {"gain_re": repeated.gain.real, "gain_im": repeated.gain.imag}
    lines = [";".join(map(str, row)) + ";28e9" for row in zip(*columns.values(), strict=True)]
    text = "\r\n".join(["Drive 4", ";".join(columns).upper() + ";Carrier_Hz", *lines])
    (tmp_path / "paths.csv").write_text(text.replace(".", ","))
    npz, csv = (
        group_snapshots(read_path_table(tmp_path / f"paths.{e}"), e) for e in ("npz", "csv")
    )
    assert npz.labels == csv.labels == ["1", "2"]
    assert npz.time_s.tolist() == csv.time_s.tolist() == [0, 10, 20, 30, 1, 11, 21, 31]
    for name in "gain", "delay_s", "azimuth_deg", "doppler_hz":
        assert getattr(csv.table, name) == pytest.approx(getattr(npz.table, name), rel=1e-12)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"gain": None}, "no gain"),
        ({"gain": TABLE.gain[1:]}, "gain must have the shape"),
        ({"gain": TABLE.gain * np.nan}, "gain must be within"),
        ({"gain": TABLE.gain * 0}, "expected a UE with paths"),
        ({"delay_s": TABLE.delay_s * 1e9}, "delay_s must be within"),
        ({"elevation_deg": TABLE.elevation_deg + 95}, "elevation_deg must be within ±90"),
        ({"time_s": TABLE.time_s.astype(str)}, "time_s must hold numbers"),
        ({"time_s": TABLE.time_s * 0}, "two or more values of time_s"),
        ({"carrier_hz": 28}, "carrier_hz must be one value"),
        ({"ue": TABLE.ue.astype(object)}, "allow_pickle"),
        ({"version": 2}, "version 2"),
    ],
)
def test_invalid_npz_is_refused_by_name(tmp_path, changes, cause):
    arrays = {name: array for name, array in (asdict(TABLE) | changes).items() if array is not None}
    np.savez(tmp_path / "paths.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        load_scenario(None, {"paths": tmp_path / "paths.npz"})


def test_a_snapshot_keeps_its_strongest_paths():
    table = PathTable.concatenate(make_passing_table([0, 1], 10 + n, 1 / n) for n in range(1, 71))
    snapshots = group_snapshots(table, "test")
    assert np.diff(snapshots.row_starts).tolist() == [MAX_SNAPSHOT_PATHS] * 2
    assert abs(snapshots.table.gain).min() == pytest.approx(1 / MAX_SNAPSHOT_PATHS)


def test_a_paths_file_runs_whole_and_is_described(tmp_path):
    TABLE.save_npz(path := tmp_path / "drive.npz")
    scenario = load_scenario(None, {"paths": path})
    assert (scenario.name, scenario.seconds) == ("drive", 31)
    assert "2 of its 2 UEs, for 31 of its 31 s" in describe_input_file(scenario)
    shortened = load_scenario(None, {"paths": path, "seconds": 0.5})
    assert "1 of its 2 UEs, for 0.5 of its 31 s" in describe_input_file(shortened)
    with pytest.raises(InputError, match=r"set channel\.snr_db"):
        load_scenario("highway", {"paths": path})  # the file's gains are not physical


def test_a_trace_runs_whole_and_only_a_named_scenario_adds_reflections(tmp_path):
    (path := tmp_path / "walk.csv").write_text("time_s,ue,aoa_deg\n0,a,1\n1,a,2\n44,b,3\n45,b,4\n")
    plain, rich = (load_scenario(name, {"trace": path}) for name in (None, "demo"))
    assert (plain.name, plain.seconds, rich.seconds) == ("walk", 45, 45)
    assert (plain.channel.reflections, plain.blockage.per_minute) == (0, 0)
    assert "random" not in describe_input_file(plain)
    assert "3 random reflections, 3 random blockages a minute" in describe_input_file(rich)
