"""Scenarios: their model, the bundled ones, and reading them from TOML."""

import re
import tomllib
from collections.abc import Mapping
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from e2sim.scene.paths.reader import read_snapshots
from e2sim.scene.paths.site import MAX_SITE_SECONDS
from e2sim.scene.rc_settings import RcSettings, round_to_report_interval
from e2sim.scene.ru_settings import BeamSettings, CodebookSettings, RuSettings
from e2sim.scene.settings import (
    MAX_INTERFERERS,
    ArraySettings,
    BlockageSettings,
    ChannelSettings,
    InterfererSettings,
    SoundingSettings,
)
from e2sim.scene.trace import read_trace
from e2sim.scene.users import MAX_SECONDS, MAX_UES, UserGroup
from xapp.e2.rc.settings import BeamGridSettings
from xapp.errors import InputError
from xapp.files.text import describe_invisible_spaces, read_text
from xapp.validation import ANY_CASE, Model

DEFAULT_SCENARIO = "demo"
MAX_SCENARIO_BYTES = 1 << 20
MAX_KEY_PARTS = 16
"""tomllib's time and memory grow with the square of the parts of a dotted key."""
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_LONG_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}", re.MULTILINE)
_BUNDLED_DIRECTORY = Path(__file__).parent / "scenarios"
FILE_KEYS = ("trace", "paths")
_FILE_SCENARIO = {
    "array": {"antennas": 64},
    "sounding": {"period_ms": 40},
    "channel": {"snr_db": 20, "bandwidth_mhz": 100, "reflections": 0},
}
"""The scenario of a trace or a paths file that is given alone."""


class DelaySettings(Model):
    """Latency that is added to the control loop's processing time."""

    ric_ms: float = Field(default=0.0, ge=0, le=5000)
    """From the E2 node to the xApp and back."""
    fronthaul_ms: float = Field(default=0.0, ge=0, le=100)
    """Between the O-RU and the E2 node, each way."""


class Scenario(Model):
    """Everything about a simulated cell. With its seed, it fixes the channel."""

    name: str = Field(default="scenario", max_length=255)
    """By default, the name of the file."""
    description: str = Field(default="", max_length=2000)
    """What the scenario shows."""
    seconds: float = Field(default=20.0, gt=0, le=MAX_SECONDS)
    """Length of a run."""
    seed: int = Field(default=1, ge=0, lt=2**63)
    """Fixes the routes, the channel and the noise."""
    ues: int | None = Field(default=None, ge=0, le=MAX_UES)
    """Truncates or repeats the list of users to this length. A file keeps its first arrivals."""
    trace: Path | None = None
    """A reports CSV whose UEs replace `users`."""
    trace_distance_m: float = Field(default=30.0, ge=1, le=10_000)
    """A trace has no ranges, so its UEs are put this far from the array."""
    paths: Path | None = None
    """A paths file, which replaces `users` and their reflections and blockage."""
    site: bool = False
    """Use the bundled ray-traced site in the same way."""
    e2sm: Annotated[Literal["beam", "rc"], ANY_CASE] = "beam"
    """The service model. `rc` rounds `sounding.period_ms` up to an RRC report interval."""
    users: tuple[UserGroup, ...] = (UserGroup(),)
    interferers: tuple[InterfererSettings, ...] = Field(default=(), max_length=MAX_INTERFERERS)
    array: ArraySettings = ArraySettings()
    sounding: SoundingSettings = Field(default=SoundingSettings(), validate_default=True)
    channel: ChannelSettings = ChannelSettings()
    blockage: BlockageSettings = BlockageSettings()
    delays: DelaySettings = DelaySettings()
    ru: RuSettings = RuSettings()
    beams: BeamSettings = BeamSettings()
    codebook: CodebookSettings = CodebookSettings()
    rc: RcSettings = RcSettings()

    @field_validator("sounding")
    @classmethod
    def _round_period(cls, sounding: SoundingSettings, info: ValidationInfo) -> SoundingSettings:
        if info.data.get("e2sm") != "rc":
            return sounding
        period_ms = round_to_report_interval(sounding.period_ms)
        return sounding.model_copy(update={"period_ms": period_ms, "schedule": "fixed"})

    @field_validator("users", "interferers", mode="before")
    @classmethod
    def _check_list(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, list | tuple):
            raise ValueError(f"expected a list of tables, each headed [[{info.field_name}]]")
        return value

    @model_validator(mode="after")
    def _check_ue_count(self) -> Self:
        total = sum(group.count for group in self.users)
        if total > MAX_UES:
            raise ValueError(f"users: expected at most {MAX_UES} UEs in all, got {total}")
        if self.ues and not total and not self.has_fixed_routes:
            raise ValueError(f"ues: there are no users to make {self.ues} UEs from")
        return self

    @model_validator(mode="after")
    def _check_channel_source(self) -> Self:
        if len(sources := [key for key in (*FILE_KEYS, "site") if getattr(self, key)]) > 1:
            raise ValueError(f"expected one source of UEs, got {' and '.join(sources)}")
        if self.site and self.seconds > MAX_SITE_SECONDS:
            raise ValueError(
                f"seconds: the site's limit is {MAX_SITE_SECONDS:g}, got {self.seconds:g}"
            )
        if self.ues == 0 and self.has_fixed_paths:
            raise ValueError("ues: expected at least 1 with paths or site, got 0")
        return self

    @model_validator(mode="after")
    def _check_beam_grid(self) -> Self:
        if self.e2sm == "rc":
            self.rc.create_grid(self.array.geometry)
        return self

    @property
    def beam_grid(self) -> BeamGridSettings:
        """The grid of an E2SM-RC node, as the xApp's setting `beam_grids` takes it."""
        return self.rc.create_grid(self.array.geometry)

    @property
    def has_fixed_paths(self) -> bool:
        """Whether the settings of reflections and random blockage have no effect."""
        return self.paths is not None or self.site

    @property
    def has_fixed_routes(self) -> bool:
        """Whether `users` has no effect."""
        return self.trace is not None or self.has_fixed_paths

    def validate_input_file(self) -> float | None:
        """Read the trace or the paths file, and return its duration in seconds, if there is one."""
        if self.trace is not None:
            visits = read_trace(self.trace, self.ues).values()
            return max((float(ue[-1].time_s[-1]) for ue in visits), default=None)
        if self.paths is None:
            return None
        snapshots = read_snapshots(self.paths, self.ues)
        self.channel.compute_path_power_scale(snapshots.median_power)
        return float(snapshots.time_s.max())

    @property
    def loop_delay_s(self) -> float:
        """The delay that is added to each control."""
        return (self.delays.ric_ms + 2 * self.delays.fronthaul_ms) / 1000

    def list_ue_groups(self) -> list[UserGroup]:
        """The group of each UE id, for a scenario with no trace."""
        listed = [group for group in self.users for _ in range(group.count)]
        return listed if self.ues is None else list(islice(cycle(listed), self.ues))

    def apply_overrides(self, overrides: Mapping[str, object]) -> Scenario:
        """A validated copy with `overrides`, as `load_scenario` takes them."""
        return _apply_overrides(self, overrides)


def list_bundled_scenarios() -> list[str]:
    """The scenarios that can be loaded by name."""
    return sorted(path.stem for path in _BUNDLED_DIRECTORY.glob("*.toml"))


def load_scenario(
    name_or_path: str | Path | None = None, overrides: Mapping[str, object] | None = None
) -> Scenario:
    """Load a bundled scenario or a TOML file; `None` is the demo's.

    A trace or a paths file runs whole, unless `seconds` is given with it. With `None`, such a file
    gets an array and noise, and nothing else.

    `overrides` has dotted keys, such as `array.antennas`, and values of `None` are ignored.
    `users.speed_kmh` sets every group, and `users.0.speed_kmh` the first.
    """
    changes = {key: value for key, value in (overrides or {}).items() if value is not None}
    source = DEFAULT_SCENARIO if name_or_path is None else str(name_or_path)
    given_files = [Path(str(changes[key])) for key in FILE_KEYS if key in changes]
    if name_or_path is None and given_files:
        tables = {"name": given_files[0].stem, **_FILE_SCENARIO}
    else:
        tables = _read_tables(source)
    if given_files:
        tables = {key: tables[key] for key in tables.keys() - {"seconds", "site", *FILE_KEYS}}
    scenario = _apply_overrides(Scenario.validate_input(tables, source), changes)
    duration_s = scenario.validate_input_file()
    if duration_s is None or "seconds" in tables or "seconds" in changes:
        return scenario
    return scenario.apply_overrides({"seconds": duration_s})


def _read_tables(source: str) -> dict[str, Any]:
    is_bundled = source in list_bundled_scenarios()
    path = _BUNDLED_DIRECTORY / f"{source}.toml" if is_bundled else Path(source)
    tables = {"name": path.stem, **_read_toml(path)}
    for key in FILE_KEYS:
        if isinstance(tables.get(key), str):
            tables[key] = path.parent / tables[key]
    return tables


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise InputError(
            f"no scenario {path}: expected a file or {', '.join(list_bundled_scenarios())}"
        )
    text = read_text(path, MAX_SCENARIO_BYTES)
    if not text.strip():
        raise InputError(f"{path}: empty; expected a scenario in TOML")
    if _LONG_KEY.search(text):
        raise InputError(f"{path}: a key has more than the limit of {MAX_KEY_PARTS} dotted parts")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: expected TOML: {error}{describe_invisible_spaces(text)}"
        ) from None


def _apply_overrides(scenario: Scenario, overrides: Mapping[str, object]) -> Scenario:
    tables = scenario.model_dump()
    for key, value in overrides.items():
        if value is not None:
            _assign_key(tables, key.split("."), value, key)
    return Scenario.validate_input(tables, "scenario")


def _assign_key(table: object, parts: list[str], value: object, key: str) -> None:
    head, *rest = parts
    if isinstance(table, dict) and head in table:
        if rest:
            _assign_key(table[head], rest, value, key)
        else:
            table[head] = value
    elif isinstance(table, tuple) and rest and head in map(str, range(len(table))):
        _assign_key(table[int(head)], rest, value, key)
    elif isinstance(table, tuple) and table:
        for item in table:
            _assign_key(item, parts, value, key)
    else:
        raise InputError(f"scenario: unknown key {key!r}")
