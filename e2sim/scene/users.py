"""The `[[users]]` tables of a scenario: groups of UEs, with their arrival times and routes."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from xapp.validation import ANY_CASE, Model

MAX_UES = 4096
MAX_POINTS = 10_000
MAX_SECONDS = 1e7

RouteKind = Literal["straight", "curved", "zigzag", "blocks", "waypoints", "angles"]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]


def _parse_range(value: object) -> object:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise ValueError("expected one number or [low, high]")
    return value


def _parse_interval(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("expected a list of [from, until], as in [[1, 2.5]]")
    return value


def _check_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"expected the lower value first, as in [{pair[1]:g}, {pair[0]:g}]")
    return pair


# One number, or [low, high] to draw it from.
_RANGE = BeforeValidator(_parse_range), AfterValidator(_check_order)
_Speed = Annotated[float, Field(ge=0.1, le=500)]
_Length = Annotated[float, Field(ge=1, le=10_000)]
_Duration = Annotated[float, Field(ge=0.01, le=MAX_SECONDS)]
SpeedRange = Annotated[tuple[_Speed, _Speed], *_RANGE]
LengthRange = Annotated[tuple[_Length, _Length], *_RANGE]
TimeRange = Annotated[tuple[Seconds, Seconds], *_RANGE]
_Interval = Annotated[
    tuple[Seconds, Seconds], BeforeValidator(_parse_interval), AfterValidator(_check_order)
]
DurationRange = Annotated[tuple[_Duration, _Duration], *_RANGE]


class UserGroup(Model):
    """A group of UEs on one kind of route. The array lies along x and faces along y."""

    count: int = Field(default=1, ge=0, le=MAX_UES)
    """UEs in the group."""
    label: str | None = Field(default=None, min_length=1, max_length=64)
    """The prefix of the group's UE labels. By default, the route."""
    route: Annotated[RouteKind, ANY_CASE] = "straight"
    """The kind of route."""
    speed_kmh: SpeedRange = (30.0, 50.0)
    """Speed along the route."""
    distance_m: LengthRange = (20.0, 60.0)
    """The route's minimum ground distance from the array."""
    sector_deg: float = Field(default=65.0, ge=5, le=85)
    """A straight or zigzag route ends at this bearing either side of broadside."""
    size_m: LengthRange = (20.0, 40.0)
    """The radius of a curve, the leg of a zigzag, or the side of a block."""
    corner_m: float = Field(default=8.0, ge=0, le=1000)
    """A turn begins this far before its corner."""
    points: tuple[tuple[Coordinate, Coordinate], ...] = Field(default=(), max_length=MAX_POINTS)
    """[x, y] in metres for `waypoints`; [seconds, degrees] for `angles`."""
    height_m: float = Field(default=1.5, ge=0, le=1000)
    """Height of the UE."""
    arrive_s: TimeRange = (0.0, 0.0)
    """The arrival time of each id's first user."""
    stay_s: DurationRange | None = None
    """A UE leaves after this long, if its route has not ended sooner."""
    away_s: TimeRange = (0.0, 0.0)
    """The time from a user's departure to the reuse of its id."""
    visits: int | None = Field(default=None, ge=1)
    """The number of successive users of each id. By default, unlimited."""
    blocked_s: tuple[_Interval, ...] = Field(default=(), max_length=MAX_POINTS)
    """[from, until] of each planned blockage of the direct path."""

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if (self.route in ("waypoints", "angles")) != bool(self.points):
            verb = "takes no" if self.points else "needs"
            raise ValueError(f"the route {self.route!r} {verb} points")
        if self.route == "waypoints":
            if any(y <= 0 for _, y in self.points):
                raise ValueError("expected waypoints in front of the array, with y above 0")
            if any(a == b for a, b in pairwise(self.points)):
                raise ValueError("expected each waypoint to differ from the one before")
        if self.route == "angles":
            if any(abs(aoa_deg) > 90 for _, aoa_deg in self.points):
                raise ValueError("expected points of [seconds, degrees], from -90 to 90 degrees")
            if self.points[0][0] != 0 or any(a[0] > b[0] for a, b in pairwise(self.points)):
                raise ValueError(
                    "expected the times of the points to start at 0 and never decrease"
                )
        return self
