"""Every valid scenario must run."""

import dataclasses
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from e2sim.cell import Cell
from e2sim.node.beam_encoder import pack_soundings
from e2sim.ru.arms import ARMS
from e2sim.scene.ru_settings import BeamSettings, CodebookSettings, RuSettings
from e2sim.scene.scenario import Scenario
from e2sim.scene.settings import (
    ArraySettings,
    BlockageSettings,
    ChannelSettings,
    LinkBudgetSettings,
    SoundingSettings,
)
from tests.e2sim.cells import create_control
from xapp.e2.beam.ranges import is_sounding_in_range


def draw_boundary_values(model, **others):
    """Tables whose keys are each absent, or at an end of their range."""
    choices = {}
    for key, field in model.model_json_schema()["properties"].items():
        field = field.get("anyOf", [field])[0]
        ends = field.get("enum") or [field[end] for end in ("minimum", "maximum") if end in field]
        if ends:
            choices[key] = st.sampled_from(ends)
    return st.fixed_dictionaries({}, optional=choices | others)


def sample_values(*values):
    return st.sampled_from(values)


ROUTES = sample_values(
    *({"route": route} for route in ("straight", "curved", "zigzag", "blocks")),
    {"route": "waypoints", "points": [[0, 1e-9], [1e-9, 1e-9], [0, 1e-9]]},
    {"route": "waypoints", "points": [[-1e5, 1], [1e5, 1e5]]},
    {"route": "angles", "points": [[0, -90], [1e-320, 90]]},
    {"route": "angles", "points": [[0, 90], [0.02, -90], [0.02, 0]]},
)
MOTION = {
    "count": sample_values(0, 3),
    "speed_kmh": sample_values(0.1, 500),
    "distance_m": sample_values(1, 10_000),
    "size_m": sample_values(1, 10_000),
    "sector_deg": sample_values(5, 85),
    "corner_m": sample_values(0, 1000),
    "height_m": sample_values(0, 20),
    "stay_s": sample_values(0.01),
    "arrive_s": sample_values(0.0155),
}
USERS = st.builds(dict.__or__, ROUTES, st.fixed_dictionaries({}, optional=MOTION))
INTERFERER = st.fixed_dictionaries(
    {"aoa_deg": sample_values(-90, 0), "inr_db": sample_values(-30, 60)}
)
SHAPES = sample_values(
    *(
        {"rows": rows, "antennas": columns, "polarisations": polarisations}
        for rows, columns, polarisations in [
            (1, 8, 1),
            (1, 256, 1),
            (4, 2, 2),
            (128, 2, 1),
            (8, 16, 2),
        ]
    )
)
SCENARIOS = st.fixed_dictionaries(
    {
        "users": st.lists(USERS, min_size=1, max_size=3),
        "interferers": st.lists(INTERFERER, max_size=4),
        "array": st.builds(dict.__or__, draw_boundary_values(ArraySettings), SHAPES),
        "sounding": draw_boundary_values(SoundingSettings),
        "channel": draw_boundary_values(
            ChannelSettings, budget=draw_boundary_values(LinkBudgetSettings)
        ),
        "blockage": draw_boundary_values(BlockageSettings),
        "ru": draw_boundary_values(RuSettings),
        "beams": draw_boundary_values(BeamSettings),
        "codebook": draw_boundary_values(CodebookSettings),
    }
)


@pytest.mark.slow
@settings(max_examples=50)
@given(SCENARIOS)
def test_a_scenario_at_its_bounds_gives_valid_reports_and_finite_figures(tables):
    cell = Cell(Scenario.validate_input(tables, "test"), compare=ARMS, history=True)
    soundings = list(pack_soundings(cell.advance(0.02)))
    cell.apply(create_control(-90, 0.01, sigma_deg=0, correctable=1))
    soundings += list(pack_soundings(cell.advance(0.04)))
    assert all(is_sounding_in_range(sounding) for sounding in soundings)
    json.dumps(
        [dataclasses.asdict(part) for part in (cell.summary(), *cell.get_ue_views())],
        allow_nan=False,
    )
