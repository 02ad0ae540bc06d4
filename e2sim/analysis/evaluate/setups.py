"""A scenario with the xApp's settings, and the parameters that a user can set or sweep."""

import tomllib
from dataclasses import dataclass
from typing import NamedTuple

from e2sim.scene.scenario import FILE_KEYS, Scenario
from xapp.control.settings import ControlSettings
from xapp.errors import InputError

MAX_SWEEP_VALUES = 64
XAPP_PREFIX = "xapp."
_STOCHASTIC_PATH_KEYS = (
    "channel.reflections",
    "channel.scatter",
    "channel.decay_db",
    "channel.spread_deg",
    "channel.moving_share",
    "channel.delay_spread_ns",
    "blockage.per_minute",
)


class SweepParameter(NamedTuple):
    keys: tuple[str, ...]
    """The dotted keys that the parameter sets."""
    axis_label: str


PARAMETER_ALIASES = {
    "snr": SweepParameter(("channel.snr_db",), "SNR per element (dB)"),
    "antennas": SweepParameter(("array.antennas",), "Antennas"),
    "interval": SweepParameter(("sounding.period_ms",), "Sounding period (ms)"),
    "speed": SweepParameter(("users.speed_kmh",), "Speed (km/h)"),
    "window": SweepParameter(("ru.wlr.window", "xapp.paper.window"), "Window (soundings)"),
    "snapshots": SweepParameter(("sounding.snapshots",), "Snapshots"),
    "users": SweepParameter(("ues",), "Users"),
    "delay": SweepParameter(("delays.ric_ms",), "RIC delay (ms)"),
}


def resolve_parameter(name: str) -> SweepParameter:
    """The parameter of an alias or of a dotted key."""
    return PARAMETER_ALIASES.get(name, SweepParameter((name,), name))


@dataclass(frozen=True, slots=True)
class RunSetup:
    """All inputs of a run, except its method."""

    scenario: Scenario
    settings: ControlSettings

    def apply_override(self, name: str, value: object) -> RunSetup:
        """A validated copy. `name` is an alias, a scenario key, or `xapp.` and a setting."""
        scenario, settings = self.scenario, self.settings
        for key in resolve_parameter(name).keys:
            if key.startswith(XAPP_PREFIX):
                settings = override_setting(settings, key, value)
            elif key.partition(".")[0] not in Scenario.model_fields:
                raise InputError(
                    f"unknown key {name!r}: expected {', '.join(PARAMETER_ALIASES)}, a scenario "
                    "key such as channel.scatter, or a setting such as xapp.paper.alpha"
                )
            else:
                _check_key_has_effect(scenario, name, key)
                scenario = scenario.apply_overrides({key: value})
        if name in FILE_KEYS:
            scenario.validate_input_file()  # fails before any run starts
        return RunSetup(scenario, settings)


def _check_key_has_effect(scenario: Scenario, name: str, key: str) -> None:
    source = "a trace" if scenario.trace else "a paths file" if scenario.paths else "the site"
    if key.startswith("users.") and scenario.has_fixed_routes:
        raise InputError(f"{name} has no effect on {source}, which defines the motion")
    if key in _STOCHASTIC_PATH_KEYS and scenario.has_fixed_paths:
        raise InputError(f"{name} has no effect on {source}, which defines every path")


def override_setting(settings: ControlSettings, key: str, value: object) -> ControlSettings:
    """A validated copy of `settings`. `key` is `xapp.` and a dotted setting."""
    *table_names, field = key.removeprefix(XAPP_PREFIX).split(".")
    if field == "method":
        raise InputError(f"{key}: choose the methods with --method")
    table = values = settings.model_dump()
    for name in table_names:
        if not isinstance(table.get(name), dict):
            raise InputError(f"unknown key {key!r}")
        table = table[name]
    table[field] = value
    return ControlSettings.validate_input(values, key)


class Sweep(NamedTuple):
    name: str
    values: tuple[object, ...]


def parse_sweep(text: str) -> Sweep:
    """Parse `snr=0,10,20`. Values are TOML, but strings need no quotes."""
    name, values = _parse_assignment(text, "--sweep", "KEY=VALUE,VALUE,...")
    if len(values) > MAX_SWEEP_VALUES:
        raise InputError(f"--sweep {name}: at most {MAX_SWEEP_VALUES} values, got {len(values)}")
    for index, value in enumerate(values):
        if value in values[:index]:
            raise InputError(f"--sweep {name}: the value {format_value(value)} is given twice")
    return Sweep(name, tuple(values))


def parse_override(text: str) -> tuple[str, object]:
    """Parse `channel.scatter=0.8`."""
    name, values = _parse_assignment(text, "--set", "KEY=VALUE")
    if len(values) > 1:
        raise InputError(f"--set {name}: expected one value, got {len(values)}; use --sweep")
    return name, values[0]


def _parse_assignment(text: str, option: str, syntax: str) -> tuple[str, list[object]]:
    name, _, values_text = (part.strip() for part in text.partition("="))
    try:
        values: list[object] = tomllib.loads(f"values = [{values_text}]")["values"]
    except ValueError, RecursionError:
        values = [word.strip() for word in values_text.split(",")]
    if not name or not values or "" in values:
        raise InputError(f"{option}: expected {syntax}, got {text[:60]!r}")
    return name, values


def format_value(value: object) -> str:
    """A swept value in the syntax of the command line."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)
