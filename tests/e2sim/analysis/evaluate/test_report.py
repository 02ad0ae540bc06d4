"""The whole command, and its report in a browser."""

import csv
import json
import re
import sys
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from e2sim.__main__ import main
from e2sim.analysis.evaluate.methods import BUILT_IN_STYLES
from e2sim.analysis.evaluate.runs import REFERENCE_ARMS
from e2sim.analysis.evaluate.setups import PARAMETER_ALIASES
from tests.command import run
from xapp.prediction.names import METHODS

pytestmark = pytest.mark.slow

NAME = "=../<script>alert(1)</script> $\\nocommand$"
LABELS = ["<img src=x onerror=alert(1)>", "=1+$\\frac$", "_车\x07"]


def run_evaluate(out, *arguments):
    completed = run(main, "evaluate", "--out", out, *arguments)
    assert completed.status == 0, completed.err
    assert str(out / "index.html") in completed.out
    return out


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def custom_arguments(tmp_path_factory):
    scenario = tmp_path_factory.mktemp("scenario") / "own.toml"
    lines = [f"{key} = {json.dumps(NAME)}" for key in ("name", "description")] + ["seconds = 0.3"]
    lines += [f"[[users]]\nlabel = {json.dumps(label)}" for label in LABELS]
    scenario.write_text("\n".join(lines))
    return scenario, "--seeds=2", "--method=adaptive", "--sweep=beams.precoder=zf,matched"


@pytest.fixture(scope="module")
def custom_report(tmp_path_factory, custom_arguments):
    return run_evaluate(tmp_path_factory.mktemp("own"), *custom_arguments, "--workers=2")


@pytest.fixture(scope="module")
def paper_report(tmp_path_factory):
    return run_evaluate(tmp_path_factory.mktemp("paper") / "new", "--seeds=1", "--seconds=0.4")


@pytest.fixture(scope="module")
def open_report(program):
    """Open a report with no network. It must request no other file, and render every figure."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))

        def open_page(directory, width=1280):
            page, events = (
                browser.new_page(offline=True, viewport={"width": width, "height": 740}),
                [],
            )
            for event in "console", "dialog", "pageerror", "request":
                page.on(event, lambda value: events.append(getattr(value, "url", value)))
            page.goto(address := (directory / "index.html").as_uri())
            assert events == [address]
            widths = page.eval_on_selector_all("img", "all => all.map(one => one.naturalWidth)")
            assert len(widths) == len(list(directory.glob("figures/*.svg")))
            assert all(widths)
            return page

        yield open_page


def test_another_number_of_workers_gives_the_same_bytes(custom_report, custom_arguments, tmp_path):
    repeated = run_evaluate(tmp_path, *custom_arguments, "--workers=1")
    nondeterministic = {"timings.csv", "index.html", "e2sim-manifest.json"}
    names = [
        path.relative_to(custom_report)
        for path in custom_report.rglob("*.*")
        if path.name not in nondeterministic
    ]
    assert {"results.csv", "sweep-beams.precoder.pdf"} <= {name.name for name in names}
    assert [
        name
        for name in names
        if (custom_report / name).read_bytes() != (repeated / name).read_bytes()
    ] == []


def test_labels_stay_text_in_the_page(custom_report, open_report):
    page = open_report(custom_report)
    assert page.inner_text("h1") == NAME
    assert page.locator("script").count() == 0
    listed = page.locator("#ues tbody th").all_text_contents()
    assert listed == [f"{label} {ue}" for ue, label in enumerate(LABELS, 1)]


def test_the_conclusion_names_the_best_method_of_the_results(custom_report, open_report):
    rows = [row for row in read_rows(custom_report / "results.csv") if row["rival"]]
    rows = [row for row in rows if not row["parameter"]]
    best, second = sorted(rows, key=lambda row: float(row["rsrp_loss_db"]))[:2]
    assert best["rival"] == second["method"]
    difference_db = float(second["rsrp_loss_db"]) - float(best["rsrp_loss_db"])
    text = open_report(custom_report).inner_text(".conclusion")
    assert text.startswith(f"{BUILT_IN_STYLES[best['method']].label} has the lowest RSRP loss")
    assert f"{difference_db:.3f} dB less than {BUILT_IN_STYLES[second['method']].label}" in text
    assert f"±{float(best['rsrp_loss_difference_db_ci95']):.3f}, paired over seeds" in text


def test_the_page_links_every_file(paper_report, open_report):
    links = open_report(paper_report).eval_on_selector_all(
        "a:not([href^='#'])", "all => all.map(one => one.getAttribute('href'))"
    )
    names = {str(path.relative_to(paper_report)) for path in paper_report.rglob("*.*")}
    assert set(links) == names - {"index.html", "e2sim-manifest.json"}


def test_on_a_phone_figures_stay_readable_and_method_names_stay_visible(custom_report, open_report):
    page = open_report(custom_report, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#figure-sounding-period img").bounding_box()["width"] >= 680
    table = page.locator("#results .scroll:has(table)").first
    assert table.evaluate("element => (element.scrollLeft = 1000) && element.scrollLeft") > 100
    assert table.locator("tbody th").first.bounding_box()["x"] == table.bounding_box()["x"]


def test_labels_stay_text_in_the_figures(custom_report):
    texts = set(ElementTree.parse(custom_report / "figures" / "routes.svg").getroot().itertext())
    assert {"<img src=x onerror=alert(1)…", "=1+$\\frac$ 2", "_车  3"} <= texts


def test_labels_stay_text_in_the_tables_and_out_of_file_names(custom_report):
    assert {row["scene"] for row in read_rows(custom_report / "results.csv")} == {f"'{NAME}"}
    assert "'=1+$\\frac$ 2" in {row["ue"] for row in read_rows(custom_report / "ues.csv")}
    assert all(re.fullmatch(r"[a-z0-9.-]+", path.name) for path in custom_report.rglob("*"))


def test_an_empty_cell_is_stated_in_the_report(tmp_path):
    run_evaluate(tmp_path, "--ues=0", "--seconds=0.1", "--seeds=2", "--method=hold", "--workers=1")
    assert "No UE was in the cell" in (tmp_path / "index.html").read_text()
    assert {row["gain_loss_db"] for row in read_rows(tmp_path / "results.csv")} == {""}


def test_the_default_has_each_of_the_papers_figures_as_files(paper_report):
    names = ["routes", "clustering", "jump", "fallback", "beam-source", "snr", "heat-map"]
    names += ["sounding-period", "rsrp-loss", "rsrp-cdf", "gain-loss"]
    for name in names + [f"sweep-{alias}" for alias in PARAMETER_ALIASES]:
        for kind, start in ("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml"):
            assert (paper_report / "figures" / f"{name}.{kind}").read_bytes().startswith(start)


def test_the_default_compares_everything_on_the_papers_scene(paper_report):
    rows = {
        row["method"]: row
        for row in read_rows(paper_report / "results.csv")
        if row["scene"] == "paper"
    }
    assert set(rows) == {*METHODS, *REFERENCE_ARMS}
    assert all(value for name, value in rows["paper"].items() if name.endswith(("_db", "_rate")))


def test_the_default_shows_the_jump_as_the_paper_does(paper_report, open_report):
    page = open_report(paper_report)
    loss, recovery = page.locator("#jump .checks b").all_inner_texts()
    assert float(loss.split()[0]) >= 20
    assert float(recovery.split()[1]) <= 2
    assert page.locator("#jump .met").count() == 2


def test_page_statements_are_computed_from_the_results(paper_report, open_report):
    """Runs this short are mostly cold starts, so a hard-coded typical value would not match."""
    page = open_report(paper_report)
    rows = [row for row in read_rows(paper_report / "results.csv") if not row["parameter"]]
    loss_db = {(row["scene"], row["method"]): float(row["gain_loss_db"]) for row in rows}
    differences = page.inner_text("#differences")
    for key in ("paper", "paper"), ("paper", "hold_last"), ("mild", "paper"), ("mild", "ru_only"):
        assert f"{loss_db[key]:.3f} dB" in differences
    adaptive_db = loss_db["rich", "adaptive"]
    bounds = [0.1, *(loss_db["rich", rival] / 4 for rival in ("ru_only", "paper", "codebook"))]
    for row, bound in zip(page.locator("#ric .checks tbody tr").all()[:4], bounds, strict=True):
        _, target, measured, outcome = row.locator("td").all_inner_texts()
        assert (target, measured) == (f"at most {bound:.3f} dB", f"{adaptive_db:.3f} dB")
        assert outcome.endswith("met" if adaptive_db <= bound else "missed")


FORECASTERS = """
class HoldLast:
    def update(self, time_s, aoa_deg, snr_db):
        self.aoa_deg = aoa_deg[0]

    def predict(self, time_s):
        return self.aoa_deg, 0.1


class Broken(HoldLast):
    def predict(self, time_s):
        return 1 / 0
"""


def test_imported_forecasters_run_in_the_workers(tmp_path, monkeypatch, open_report):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "report_forecasters.py").write_text(FORECASTERS)
    working, broken = "report_forecasters:HoldLast", "report_forecasters:Broken"
    methods = (f"--method={name}" for name in (working, broken, "hold"))
    options = "--seconds=0.3", "--ues=2", "--seeds=2", "--workers=2", "--out=out"
    completed = run(main, "evaluate", "smooth", *methods, *options)
    assert completed.status == 0, completed.err
    rows = read_rows(tmp_path / "out" / "results.csv")
    rmse_deg = {row["method"]: float(row["rmse_deg"]) for row in rows}
    assert rmse_deg[working] == pytest.approx(rmse_deg["hold"], rel=1e-3)
    assert rmse_deg[broken] != rmse_deg["hold"]
    assert completed.err.count("Traceback") == 1
    assert "return 1 / 0" in completed.err
    page = open_report(tmp_path / "out")
    assert {working, broken, "hold"} <= set(page.locator("#results tbody th").all_inner_texts())
    (fault,) = page.locator(".fault").all_inner_texts()
    assert re.match(rf"{broken} raised .* [1-9]\d* times", fault)
