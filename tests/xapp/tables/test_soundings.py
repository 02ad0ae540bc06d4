import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xapp.tables.soundings import collect_paths, index_soundings

SMALL = st.integers(0, 2)
ROW = st.tuples(SMALL, SMALL, st.integers(-2, 2), st.integers(0, 1), st.integers(0, 3))


@given(st.lists(ROW, max_size=120))
def test_soundings_equal_those_of_a_plain_sort(rows):
    rows = [*((ue_index, 0, 0, 0, 0) for ue_index in range(3)), *rows]
    expected = {}
    for row in sorted(rows, key=lambda row: (row[:2], -row[4], row[2:4])):
        expected.setdefault(row[:2], {}).setdefault(row[2:4], row[2:])
    ue_index, time_s, *columns = np.array(rows, float).T
    soundings = index_soundings(ue_index.astype(np.int32), time_s)
    records = collect_paths(soundings, ue_index, *columns)
    assert [rows[row][:2] for row in soundings.first_row] == list(expected)
    for record, paths in zip(records, expected.values(), strict=True):
        actual = zip(record["aoa_deg"], record["elevation_deg"], record["snr_db"], strict=True)
        assert list(actual)[: record["path_count"]] == list(paths.values())[:4]
