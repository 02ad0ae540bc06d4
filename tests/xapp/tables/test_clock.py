"""A time column gives the right result where that is recoverable, and otherwise an error."""

import numpy as np
import pytest

from tests.xapp.tables.samples import format_csv, get_error, parse_column, parse_output

HEADER = "time_s,ue,aoa_deg"
TIME_S = np.round(np.arange(1500) * 0.04, 2)
NOISE_DEG = np.random.default_rng(1).normal(0, 0.05, (2, len(TIME_S)))
AOA_DEG = np.round(40 * np.sin(0.5 * TIME_S) + NOISE_DEG[0], 3)
OTHER_DEG = np.round(-20 * np.cos(0.2 * TIME_S) + NOISE_DEG[1], 3)


def make_rows(times=TIME_S, angles=AOA_DEG, *extra, ue="a"):
    return [(time, ue, angle, *extra) for time, angle in zip(times, angles, strict=True)]


def interleave_rows(*row_lists):
    return [row for rows in zip(*row_lists, strict=True) for row in rows]


@pytest.mark.parametrize(
    ("heading", "format_time", "origin_s"),
    [
        ("time_ms", lambda t: round(1000 * t), 0),
        ("Timestamp (µs)", lambda t: round(1e6 * t), 0),
        ("time_s", lambda t: f"{1.8e9 + t:.2f}", 1.8e9),
        ("time_s", lambda t: f'"{1.8e9 + t:,.2f}"', 1.8e9),
        ("time_s", lambda t: round(1.8e12 + 1000 * t), 1.8e9),
        ("timestamp", lambda t: 18 * 10**17 + round(1e9 * t), 1.8e9),
        ("time", lambda t: f"2026-05-04T10:00:{t:06.3f}Z", 1777888800),
        ("time_s", lambda t: f"2026-05-04 10:00:{t:06.3f}", 1777888800),
        ("time", lambda t: f"2026-05-04T{10 + (t > 9)}:00:{t:06.3f}+0{+(t > 9)}00", 1777888800),
        ("time", lambda t: f'"20260504T1530{t:06.3f}+05:30"'.replace(".", ","), 1777888800),
        ("time", lambda t: f"10:00:{t:06.3f}", 36000),
        ("time_s", lambda t: round(t % 10.24, 2), 0),
        ("time_ms", lambda t: round(1000 * t + 60000) % 2**16, 60),
        ("time_s", lambda t: round((86390 + t) % 86400, 2), 86390),
    ],
)
def test_time_notation_gives_the_clean_result(predict, heading, format_time, origin_s):
    times = map(format_time, TIME_S.tolist())
    result = predict(format_csv(f"{heading},ue,aoa_deg", make_rows(times)))
    assert parse_column(result) == parse_column(predict(format_csv(HEADER, make_rows())))
    assert parse_column(result, "time_s") == pytest.approx(origin_s + TIME_S, abs=1e-6, rel=0)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_wrapping_clock_of_two_ues_is_unwrapped(predict, caplog, is_grouped):
    def run_predict(times):
        first, second = make_rows(times), make_rows(times, OTHER_DEG, ue="b")
        rows = first + second if is_grouped else interleave_rows(first, second)
        return parse_output(predict(format_csv(HEADER, rows)))

    assert run_predict(np.round(TIME_S % 10.24, 2)) == run_predict(TIME_S)
    assert "time_s wraps every 10.24 s" in caplog.text


STRONG, WEAK = make_rows(TIME_S, AOA_DEG, 20), make_rows(TIME_S, OTHER_DEG, 10)
TWO_PATHS = interleave_rows(STRONG, WEAK)
REORDERED = {
    "files joined in the wrong order": TWO_PATHS[1400:] + TWO_PATHS[:1400],
    "overlapping files": TWO_PATHS[:2000] + TWO_PATHS[1000:],
    "the same minute twice": TWO_PATHS * 2,
    "newest first": TWO_PATHS[::-1],
    "grouped by path": STRONG + WEAK,
    "two loggers in turn": interleave_rows(STRONG[::2], WEAK[::2])
    + interleave_rows(STRONG[1::2], WEAK[1::2]),
    "late rows": sorted(TWO_PATHS, key=lambda row: row[0] + (round(row[2] * 1e3) % 50 == 0)),
}


@pytest.mark.parametrize("order", REORDERED)
def test_reordered_rows_are_not_a_restart(predict, order):
    actual, expected = (
        predict(format_csv(f"{HEADER},snr_db", rows)) for rows in (REORDERED[order], TWO_PATHS)
    )
    assert parse_output(actual) == parse_output(expected)


@pytest.mark.parametrize("extra", [(), (14,)])
def test_close_paths_are_not_rounded_times(predict, extra):
    rows = interleave_rows(STRONG, make_rows(TIME_S, AOA_DEG + 1.5, *extra))
    assert len(parse_output(predict(format_csv(f"{HEADER},snr_db", rows)))) == len(TIME_S)


def test_many_rays_each_second_are_not_rounded_times(predict, rng):
    rows = [(time, "a", *rng.normal([time, 10], [2, 6])) for time in range(30) for _ in range(20)]
    rows.sort(key=lambda row: (row[0], -row[3]))
    assert len(parse_output(predict(format_csv(f"{HEADER},snr_db", rows)))) == 30


FAULTS = {
    "restart": (make_rows(np.round(TIME_S % 23, 2)), "row 577, column time_s: the clock goes back"),
    "restart off the grid": (make_rows(np.round(TIME_S % 23.01, 2)), "the clock goes back"),
    "restart of a static UE": (make_rows(np.round(TIME_S % 23, 2), NOISE_DEG[0]), "goes back"),
    "two drives of one minute": (make_rows() + make_rows(TIME_S, OTHER_DEG), "goes back"),
    "six digits": (make_rows(f"{1.76723e9 + t:.5E}" for t in TIME_S), "were rounded"),
    "whole seconds": (make_rows(TIME_S.round()), "were rounded"),
    "whole seconds, fast": (make_rows(TIME_S[::10].round(), AOA_DEG[::10]), "were rounded"),
    "whole seconds and degrees": (
        make_rows(TIME_S.round(), (TIME_S / 3.3).round()),
        "were rounded",
    ),
    "tenths": (make_rows(TIME_S.round(1)), "were rounded"),
    "tenths of a static UE": (make_rows(TIME_S.round(1), NOISE_DEG[0]), "were rounded"),
    "whole seconds, two paths": ([(round(t), *row[:2]) for t, *row in TWO_PATHS], "were rounded"),
    "milliseconds": (make_rows(TIME_S * 1000), "40 s apart, which suggests milliseconds"),
    "ambiguous date": ([("04/05/2026 10:00:00", "a", 1)], "is not an ISO 8601 time"),
    "mixed zones": (make_rows(["2026-05-04T10:00:00Z", "2026-05-04T10:00:01"], [1, 2]), "row 3"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_unrecoverable_times_are_refused(predict, fault):
    rows, message = FAULTS[fault]
    error = get_error(predict(format_csv(HEADER, rows)))
    assert message in error and "column time_s" in error


def test_unit_must_be_stated(predict):
    assert "has no unit" in get_error(predict(format_csv("time,ue,aoa_deg", make_rows())))
    rows = make_rows(TIME_S * 1000)
    assert parse_output(predict(format_csv("time_seconds,ue,aoa_deg", rows)))
    assert parse_output(predict(format_csv(HEADER, rows), "--column=time_seconds=time_s"))
    assert parse_output(predict(format_csv(HEADER, rows), "--horizon-ms=10000"))
