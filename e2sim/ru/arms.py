"""The arms of a run: steering methods that are compared on one channel."""

from collections.abc import Collection
from typing import Literal, get_args

from e2sim.ru.adaptive_schedule import ControlledSchedule, TrackerSchedule
from e2sim.ru.grid_unit import GridRadioUnit
from e2sim.ru.radio_unit import RadioUnit
from e2sim.ru.references import (
    BestBeamRadioUnit,
    CodebookRadioUnit,
    HoldRadioUnit,
    OracleRadioUnit,
)
from e2sim.scene.scenario import Scenario

type Arm = Literal["xapp", "ru_only", "ru_tracker", "hold", "codebook", "oracle", "best_beam"]
ARMS: tuple[Arm, ...] = get_args(Arm.__value__)
ALWAYS_SCORED: tuple[Arm, ...] = ("xapp", "ru_only", "ru_tracker", "hold")

_REFERENCES: dict[Arm, type[RadioUnit]] = {
    "hold": HoldRadioUnit,
    "codebook": CodebookRadioUnit,
    "oracle": OracleRadioUnit,
    "best_beam": BestBeamRadioUnit,
}


def create_radio_units(
    scenario: Scenario, ue_count: int, compare: Collection[Arm]
) -> dict[Arm, RadioUnit]:
    """One unit for each arm of ALWAYS_SCORED and `compare`, in the order of ARMS."""
    sounding, is_windowed = scenario.sounding, scenario.ru.scan == "windowed"
    is_controlled, is_rc = sounding.schedule == "xapp", scenario.e2sm == "rc"
    xapp = (GridRadioUnit if is_rc else RadioUnit)(
        scenario,
        ue_count,
        schedule=ControlledSchedule(scenario, ue_count) if is_controlled else None,
        use_tracker=scenario.ru.local_steering == "tracker",
    )

    def create_local_unit(twin: RadioUnit | None, use_tracker: bool) -> RadioUnit:
        """A unit with the fixed schedule, which shares `twin`'s soundings and, if full, scans."""
        schedule, leader = twin.schedule if twin else None, None if is_windowed else twin
        return RadioUnit(scenario, ue_count, leader, schedule=schedule, use_tracker=use_tracker)

    ru_only = create_local_unit(None if is_controlled else xapp, use_tracker=False)
    if sounding.tracker_schedule == "adaptive":
        schedule = TrackerSchedule(scenario, ue_count)
        ru_tracker = RadioUnit(scenario, ue_count, schedule=schedule, use_tracker=True)
    else:
        ru_tracker = create_local_unit(ru_only, use_tracker=True)
    units: dict[Arm, RadioUnit] = {"xapp": xapp, "ru_only": ru_only, "ru_tracker": ru_tracker}
    for arm, unit_type in _REFERENCES.items():
        if arm in ALWAYS_SCORED or arm in compare:
            units[arm] = unit_type(scenario, ue_count, ru_only)
    if is_rc:
        units["hold"] = GridRadioUnit(scenario, ue_count, ru_only)
    return units
