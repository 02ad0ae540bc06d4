"""A file as people save it gives the clean file's result, or an error that names the cause."""

import gzip
import io
import random
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.xapp.tables.samples import CLEAN, HEADER, ROWS, get_error, parse_column, parse_output
from xapp.errors import InputError
from xapp.tables.csv_reader import read_table
from xapp.tables.table import TableFormat


def insert_line(line):
    return CLEAN.replace("\n0.40,2,", f"\n{line}\n0.40,2,")


def format_rows(header, template):
    return "\n".join([header, *(template.format(*row.split(",")) for row in ROWS)])


def save_npz():
    np.savez(file := io.BytesIO(), gain=[1.0])
    return file.getvalue()


VARIANTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": '"'
    + CLEAN.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "numpy.savetxt": "# " + CLEAN.replace(",", " "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's Western export": f"Über die Brücke\n{CLEAN}".replace("_deg", " (°)").encode("cp1252"),
    "Excel's Unicode export": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "other header spelling": CLEAN.replace(HEADER, " Time (s) ,UE ID,AoA_Deg,SNR dB"),
    "title rows": 'Drive "3", time_s and ue aoa_deg\n\n' + CLEAN,
    "header in a comment": f"# {HEADER.replace(',', ';')}\n{CLEAN}",
    "empty rows": insert_line("\n,,,\n  ") + "\n\n",
    "row of units with gaps": CLEAN.replace(HEADER, HEADER + "\ns,-,-,dB"),
    "row of units": CLEAN.replace(HEADER, HEADER + "\n[s],,[°],dB"),
    "units only below the header": CLEAN.replace(HEADER, "time,ue,aoa,snr\ns,,deg,dB"),
    "units in cells": format_rows(HEADER, "{} s,{},{}°,{}dB"),
    "comment": CLEAN + "# end of run\n",
    "comment with commas": insert_line("# second drive, north, 3, 4, 5, 6"),
    "comment with a quotation mark": insert_line('  # the 12" dish,"new'),
    "comment saved by a spreadsheet": insert_line('"# second drive, north",,,'),
    "commented row": insert_line("#0.41,2,80,30"),
    "comment when ue is first": format_rows("ue,time_s,aoa_deg,snr_db\n# a, b", "{1},{0},{2},{3}"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "other columns": format_rows(f"note,{HEADER}", '"#a,\n# b",{},{},{},{}'),
    "unsorted and repeated": "\n".join([HEADER, *random.Random(1).sample(ROWS * 2, 2 * len(ROWS))]),
    "two files joined": f"{CLEAN}\ufeff{CLEAN}",
    "minus signs": CLEAN.replace("-", "−"),
    "full-width digits": CLEAN.replace(".3", ".３"),
    "gzip": gzip.compress(CLEAN.encode()),
    "empty angles": insert_line("0.41,2,,\n0.40,2,NaN,30\n0.42,1,#N/A,"),
    "padded paths": insert_line("0.40,2,0,-inf\n0.41,2,0,-999\n0.42,1,999,-Inf"),
    "rows of placeholders": insert_line("-,-,,\nnan,nan,nan,nan"),
    "empty elevation column": CLEAN.replace(HEADER, HEADER + ",elevation_deg"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_gives_the_clean_result(predict, variant):
    assert parse_output(predict(VARIANTS[variant])) == parse_output(predict(CLEAN))


@pytest.mark.parametrize("variant", ["other columns", "empty rows", "comment with commas"])
def test_block_boundaries_do_not_change_the_result(predict, monkeypatch, variant):
    expected = parse_output(predict(CLEAN))
    monkeypatch.setattr("xapp.tables.csv_reader._LINES_PER_BLOCK", 20)
    assert parse_output(predict(VARIANTS[variant])) == expected
    assert "row 272, column aoa_deg" in get_error(predict(CLEAN + "2,1,x,3"))


def test_labels_that_differ_in_spaces_or_composition_are_one_ue(predict):
    labels = ["bus é", "bus\xa0é", "bus\u202f é\0", " bus e\u0301"]
    lines = [f"{index},{label},1" for index, label in enumerate(labels)]
    assert {row["ue"] for row in parse_output(predict("\n".join([HEADER, *lines])))} == {"bus é"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_labels_survive_each_encoding(predict, encoding):
    rows = parse_output(predict(f"{HEADER}\n0,Müller,1\n0,Möller,1".encode(encoding)))
    assert [row["ue"] for row in rows] == ["Möller", "Müller"]


@pytest.mark.parametrize(
    ("text", "expected_deg"),
    [("1°5'", 1 + 5 / 60), ("-0° 30′ 36″", -0.51), ("12,5°", 12.5), ("- 3 deg", -3), ("4 # x", 4)],
)
def test_angle_notations(predict, text, expected_deg):
    result = predict(f"time_s;ue;aoa_deg\n0;a;{text}", "--method", "hold")
    assert parse_column(result) == approx([expected_deg])


def test_similar_labels_stay_distinct_with_a_warning(predict, caplog):
    assert len(parse_output(predict(f"{HEADER}\n0,car,1\n0,Car,2"))) == 2
    assert "'Car' and 'car' are tracked separately" in caplog.text


@pytest.mark.parametrize("rows", ["960;a;1.5\n1,000;a;2", "960;a;1,5\n1.000;a;2"])
def test_grouped_milliseconds(predict, rows):
    assert parse_column(predict(f"time_ms;ue;aoa_deg\n{rows}"), "time_s") == [0.96, 1]


def test_column_option_maps_headings_and_units(predict):
    parts = (row.split(",") for row in ROWS)
    lines = [f"{float(t) * 1000:.0f},{ue},{np.radians(float(a))},{s},0" for t, ue, a, s in parts]
    content = "\n".join(["Title", "stamp,Tag ID,bearing,snr_db,aoa_deg", *lines])
    options = ["--column=time_ms=stamp", "--column=ue=Tag ID", "--column=aoa_rad=bearing"]
    assert parse_output(predict(content, *options)) == parse_output(predict(CLEAN))
    assert "no column when to use as time_s" in get_error(predict(CLEAN, "--column=time_s=when"))
    assert "expected one of time_s, ue" in get_error(predict(CLEAN, "--column=bearing=aoa_deg"))
    assert "expected NAME=HEADING" in get_error(predict(CLEAN, "--column=bearing"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no reports"),
        (f"{HEADER}\n0,1,,3", "no reports; every row has an empty aoa_deg"),
        ("time_s,ue,angle\n0,1,2", "row 1: no column aoa_deg; found time_s, ue, angle"),
        ("time_s,ue,aoa_deg,AOA_DEG\n0,1,2,3", "aoa_deg appears more than once"),
        (f"title\n{HEADER}\n0,1,2,3\n\n# a\n1,1,abc,3", "row 6, column aoa_deg: 'abc' is not a"),
        (f"{HEADER}\n0,1,90.5,3", "row 2, column aoa_deg: 90.5 is beyond ±90"),
        (f"{HEADER}\n0,1,1 5,3", "'1 5' is not a number"),
        (f"{HEADER}\n0,1,1'5,3", "is not a number"),
        (f"{HEADER}\n0,1,1°5,3", "'1°5' is not a number"),
        (f"{HEADER}\n0,1,1 rad,3", "'1 rad' is not a number"),
        (f"{HEADER}\nms,,deg,dB\n0,1,1,3", "row 2, column time_s: 'ms' is not a number"),
        (f"{HEADER}\n#DIV/0!,1,2,3", "row 2, column time_s"),
        (f"{HEADER}\ninf,1,0,3", "row 2, column time_s"),
        (f"{HEADER}\n0,,1,3", "row 2, column ue: is empty"),
        ("ue,time_s,aoa_deg\na,0,1\na;1;2", "row 3, column time_s: is empty"),
        (f"{HEADER}\n0,1,2,loud", "row 2, column snr_db"),
        (f"{HEADER}\n0,1,2,5,3", "row 2: more cells than the header"),
        (f"{HEADER}\n0,1,2,3\ntime_s,aoa_deg,ue,snr_db\n1,2,1,3", "row 3, column time_s"),
        (f'{HEADER}\n"1,200",1,2.5,3', "row 2, column time_s: '1,200' could be thousands"),
        ('time_ms,ue,aoa_deg\n"1,200",1,2', "row 2, column time_ms: '1,200' could be thousands"),
        (f'{HEADER}\n0,"a,2,3\n1,b,2,3', "quotation mark"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged gzip"),
        (save_npz(), "expected a reports CSV, got a zip archive, such as an .npz"),
        (bytes(range(256)), "got binary data"),
        ('{"time_s": [0], "ue": [1]}', "expected a reports CSV, got JSON"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_invalid_file_gives_a_one_line_error_and_keeps_the_output(
    predict, tmp_path, content, message
):
    out = tmp_path / "out.csv"
    out.write_text("earlier")
    assert message in get_error(predict(content, "--out", out))
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)


@pytest.mark.slow
@given(
    st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
)
def test_grouped_numbers_keep_their_value(tmp_path_factory, numbers, marks):
    path = tmp_path_factory.getbasetemp() / "grouped.csv"
    lines = [f"a;{number:,.2f}".translate(str.maketrans(",.", marks)) for number in numbers]
    path.write_text("\n".join(["ue;gain", *lines]), encoding="utf-8")
    table = read_table(path, TableFormat("a table", ("ue", "gain")))
    assert table.rows["gain"].to_list() == list(map(float, numbers))


@pytest.mark.slow
def test_gzip_of_blank_lines_is_refused_in_little_memory(tmp_path):
    path = tmp_path / "blank.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()) + gzip.compress(b"\n" * (1 << 20)) * 220)
    tracemalloc.start()
    with pytest.raises(InputError, match=re.escape("expands by more than the limit of 200 times")):
        read_table(path, TableFormat("a table", ("ue",)), {})
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1 << 24
