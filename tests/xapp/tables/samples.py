"""A clean reports CSV, and helpers for the output of `predict`."""

import csv
import io

HEADER = "time_s,ue,aoa_deg,snr_db"
ROWS = [
    f"{step / 25:.2f},{ue},{angle:.3f},{snr_db}"
    for step in range(30)
    for ue in (1, 2, 10)
    for angle, snr_db in [(ue + step * 0.317 + step % 3 * 0.01, 12.5), (-40.5, 3.0), (-60.5, 3.0)]
]
CLEAN = "\n".join([HEADER, *ROWS, ""])


def format_csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows), ""])


def parse_output(result):
    status, output, error = result
    assert status == 0, error
    return list(csv.DictReader(io.StringIO(output)))


def parse_column(result, name="predicted_deg"):
    return [float(row[name]) for row in parse_output(result)]


def parse_figures(result):
    """Parse the table of `--truth` into {method: {figure: value}}."""
    status, output, error = result
    assert status == 0, error
    (_, *names), *rows = map(str.split, output.splitlines())
    return {
        method: {name: float(cell) for name, cell in zip(names, cells, strict=True) if cell != "-"}
        for method, *cells in rows
    }


def get_error(result):
    """Return the one line of a failed command."""
    status, _, error = result
    assert (status != 0, error.count("\n")) == (True, 1), error
    return error
