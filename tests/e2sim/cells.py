"""Small scenarios and cells for the tests of the scene and the O-RU."""

from e2sim.cell import Cell
from e2sim.ru.batches import BeamControls
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import Scene
from e2sim.virtual import VirtualLoop


def create_scenario(*users, **overrides):
    """A single path at 20 dB, unless overridden. `array__antennas` means `array.antennas`."""
    tables = {"channel": {"snr_db": 20, "reflections": 0}, "users": users or [{}]}
    changes = {key.replace("__", "."): value for key, value in overrides.items()}
    return Scenario.validate_input(tables, "test").apply_overrides(changes)


def create_angle_route(*points, **other_keys):
    """A `[[users]]` table through points of (seconds, degrees), or at one fixed angle."""
    points = [point if isinstance(point, tuple) else (0, point) for point in points]
    return {"route": "angles", "points": points, **other_keys}


def create_cell(*users, compare=(), **overrides):
    return Cell(create_scenario(*users, **overrides), compare=compare, history=True)


def create_control(aoa_deg, basis_s, **fields):
    defaults = {"ue": 1, "life_s": 1.0, "sigma_deg": 0.1, "aoa_deg": aoa_deg, "basis_s": basis_s}
    return BeamControls.from_arrays(**defaults | fields)


def compute_paths(scenario, slot_count):
    """The paths of all UEs from slot 0. None may arrive or leave within `slot_count`."""
    scene = Scene(scenario, 0)
    scene.update_ues(0)
    assert scene.next_change_slot >= slot_count
    return scene.compute_slots(scene.present_indices, 0, slot_count).paths


def run_virtual(scenario, settings):
    """The loop at the end of a whole scenario."""
    loop = VirtualLoop(Cell(scenario), settings, scenario.loop_delay_s)
    loop.run(scenario.seconds)
    return loop
