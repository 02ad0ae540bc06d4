import re
import tomllib

import pytest

from e2sim.cell import Cell
from e2sim.ru.arms import ARMS
from e2sim.scene.scenario import MAX_SCENARIO_BYTES, Scenario, list_bundled_scenarios, load_scenario
from tests.paths import ROOT
from xapp.errors import InputError

MANUAL = (ROOT / "docs" / "scenarios.md").read_text()


@pytest.mark.parametrize("name", list_bundled_scenarios())
def test_each_bundled_scenario_runs_and_is_in_the_manual(name):
    cell = Cell(load_scenario(name), compare=ARMS)
    assert cell.advance(0.1).records["path_count"].all()
    assert all(score.throughput_mbps > 0 for score in cell.summary().scores.values())
    assert f"| `{name}` |" in MANUAL


def test_the_manual_has_every_key_and_an_example_that_loads():
    schema = Scenario.model_json_schema()
    for table in schema, *schema["$defs"].values():
        for key in table["properties"]:
            assert re.search(rf"[`.\[]{key}[`.\]]", MANUAL), key
    (example,) = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
    assert Scenario.validate_input(tomllib.loads(example), "example").list_ue_groups()


def test_overrides_reach_tables_and_groups_and_skip_none():
    changes = {"array.antennas": 8, "seed": None, "users.speed_kmh": 9, "users.1.count": 4}
    scenario = load_scenario("demo", changes | {"delays.ric_ms": 50, "delays.fronthaul_ms": 0.2})
    assert (scenario.array.antennas, scenario.seed, len(scenario.list_ue_groups())) == (8, 1, 10)
    assert {group.speed_kmh for group in scenario.users} == {(9, 9)}
    assert scenario.loop_delay_s == pytest.approx(0.0504)


@pytest.mark.parametrize("ues", [0, 3, 100])
def test_ues_truncates_or_repeats_the_users(ues):
    assert len(Cell(load_scenario(None, {"ues": ues})).advance(0)) == ues


def test_a_choice_may_have_any_letter_case():
    scenario = load_scenario("demo", {"beams.precoder": "MMSE", "users.route": " Zigzag"})
    assert (scenario.beams.precoder, scenario.users[0].route) == ("mmse", "zigzag")


def test_a_file_saved_on_windows_loads_and_finds_its_trace_beside_it(tmp_path):
    (tmp_path / "drive.csv").write_text("time_s,ue,aoa_deg\n0,a,1\n1,a,2\n")
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbftrace = "drive.csv"\r\nseed = 4\r\n')
    scenario = load_scenario(tmp_path / "mine.toml")
    assert (scenario.name, scenario.seed, scenario.trace) == ("mine", 4, tmp_path / "drive.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[array]\nantenas = 16", "unknown key 'array.antenas'"),
        ("[array]\nantennas = 1", "array.antennas: .* greater than or equal to 2, got 1"),
        ("[array]\nantennas = 4", "array: .* at least 8, .* got 1 × 4 × 1"),
        ("[array]\nrows = 16\npolarisations = 2", "at most 256, got 16 × 16 × 2"),
        ("[sounding]\nperiod_ms = 2561", "less than or equal to 2560"),
        ("[sounding]\nperiod_ms = 2.5", "sounding.period_ms: .*integer"),
        ("\n", "empty"),
        ("seconds = nan", "seconds: .*finite"),
        ("seconds = \n", "expected TOML.*line 1"),
        ("a = " + "[" * 5000, "expected TOML"),
        ("#" * (MAX_SCENARIO_BYTES + 1), "limit"),
        ("[users]\ncount = 2", r"users: expected .*\[\[users\]\]"),
        ("[[users]]\nroute = 'spiral'", "'straight', 'curved'"),
        ("[[users]]\nspeed_kmh = [50, 30]", r"lower value first, as in \[30, 50\]"),
        ("[[users]]\nspeed_kmh = [1, 2, 3]", r"one number or \[low, high\]"),
        ("[[users]]\nspeed_kmh = 'fast'", "speed_kmh.*number"),
        ("[[users]]\nblocked_s = [1, 2]", r"\[from, until\]"),
        ("[[users]]\nroute = 'waypoints'", "needs points"),
        ("[[users]]\npoints = [[1, 2]]", "takes no points"),
        ("[[users]]\nroute = 'waypoints'\npoints = [[1, -2]]", "in front of the array"),
        ("[[users]]\nroute = 'waypoints'\npoints = [[1, 2], [1, 2]]", "differ"),
        ("[[users]]\nroute = 'angles'\npoints = [[0, 91]]", "-90 to 90"),
        ("[[users]]\nroute = 'angles'\npoints = [[0, 1], [2, 1], [1, 1]]", "never decrease"),
        ("[[users]]\ncount = 4000\n[[users]]\ncount = 97", "at most 4096 UEs"),
        ("ues = 2\nusers = []", "no users"),
        ("[[interferers]]\naoa_deg = 80\nswing_deg = 20", "within ±90"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gives_a_one_line_error_with_the_expected_value(tmp_path, text, message):
    path = tmp_path / "bad.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=f"bad.toml: .*{message}") as caught:
        load_scenario(path)
    assert "\n" not in str(caught.value)


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(InputError, match=r"no scenario hiway: .*highway"):
        load_scenario("hiway")


@pytest.mark.parametrize("key", ["arary.antennas", "seed.x", "users.9.count", "interferers.inr_db"])
def test_an_unknown_override_is_named(key):
    with pytest.raises(InputError, match=f"unknown key '{key}'"):
        load_scenario(None, {key: 1})
