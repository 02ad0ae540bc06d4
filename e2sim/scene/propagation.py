"""The stochastic model's kernels: from a UE's route to the direction and gain of each path.

The direct path has the gain √snr·exp(-2j·π·range/λ). A reflection's is a sum of plane waves that
leave the UE in all directions (Clarke's model), taken at the UE's position. So it is Rayleigh
distributed, its autocorrelation over a distance d is J₀(2π·d/λ), and Doppler follows from motion.
"""

import math

import numpy as np

from e2sim.scene.phasors import compute_phasor, wrap_turns
from e2sim.scene.settings import MAX_SNR_DB, TIME_TOLERANCE_S, BlockageSettings, ChannelSettings
from xapp.arrays import ComplexArray, FloatArray, IntArray, Record, Records
from xapp.jit import jit_no_alloc

WAVE_COUNT = 32
MAX_LOADED_KNOTS = 64
RANDOM, PLANNED, MANUAL = range(3)
"""The causes of blockage. Each has one interval loaded at a time."""
_MAX_REFLECTION_DEPRESSION_DEG = 25.0
_REFLECTION_CROSS_POLAR_DB = -8.0

KNOT = np.dtype([("time_s", "f8"), ("position", "c16"), ("velocity", "c16")])

UE_STATE = np.dtype(
    [
        ("arrive_s", "f8"),
        ("drop_m", "f8"),
        ("polar", "i8"),
        ("knot_index", "i8"),  # of the last knot passed
        ("knot_count", "i8"),
        ("blocked_from_s", "f8", (3,)),
        ("blocked_until_s", "f8", (3,)),
        # At the latest time computed:
        ("x_m", "f8"),
        ("y_m", "f8"),
        ("blockage_fraction", "f8"),  # the share of the blockage depth on the direct path
    ]
)

REFLECTION = np.dtype(
    [
        ("power", "f8"),  # mean, relative to the unblocked direct path
        # Each sine is this offset plus `motion_ratio` times the direct path's:
        ("horizontal_sine", "f8"),
        ("vertical_sine", "f8"),
        ("motion_ratio", "f8"),
        ("cross_polar", "c8"),
        # Each wave's phase in turns is turns + x·x_turns_per_m + y·y_turns_per_m:
        ("x_turns_per_m", "f8", (WAVE_COUNT,)),
        ("y_turns_per_m", "f8", (WAVE_COUNT,)),
        ("turns", "f8", (WAVE_COUNT,)),
    ]
)

PROPAGATION_PARAMETERS = np.dtype(
    [(name, "f8") for name in ("snr_at_1m", "exponent", "wavelength_m", "depth_db", "ramp_s")]
)


def create_propagation_parameters(channel: ChannelSettings, blockage: BlockageSettings) -> Records:
    """A cell's one PROPAGATION_PARAMETERS record."""
    ramp_s = max(blockage.ramp_ms / 1000, TIME_TOLERANCE_S)
    values = *channel.compute_snr_model(), channel.wavelength_m, blockage.depth_db, ramp_s
    return np.array([values], PROPAGATION_PARAMETERS)


def draw_reflections(
    channel: ChannelSettings, rng: np.random.Generator
) -> tuple[Records, FloatArray]:
    """A new user's REFLECTION records, strongest first, and the delays of all its paths."""
    count = channel.reflections
    reflections = np.zeros(count, REFLECTION)
    profile = 10 ** (-channel.decay_db / 10 * np.arange(count))
    reflections["power"] = channel.scatter * profile / profile.sum()
    # A UE's mirror image in a wall is further away than the UE, so its angle changes more slowly.
    motion_ratio = reflections["motion_ratio"] = 0.5 * (rng.random(count) < channel.moving_share)
    aoa_rad = np.radians(rng.uniform(-channel.spread_deg, channel.spread_deg, count))
    reflections["horizontal_sine"] = (1 - motion_ratio) * np.sin(aoa_rad)
    bearing_rad = math.tau * (np.arange(WAVE_COUNT) + rng.random((count, WAVE_COUNT))) / WAVE_COUNT
    reflections["x_turns_per_m"] = np.cos(bearing_rad) / channel.wavelength_m
    reflections["y_turns_per_m"] = np.sin(bearing_rad) / channel.wavelength_m
    lower_edge_turns = rng.random((count, WAVE_COUNT))
    delay_s = np.cumsum(rng.exponential(size=count) * channel.delay_spread_ns * 1e-9)
    # The phases are drawn at the band's lower edge, and `Paths` refers them to the carrier.
    reflections["turns"] = lower_edge_turns - channel.bandwidth_hz / 2 * delay_s[:, None]
    depression_rad = np.radians(rng.uniform(0, _MAX_REFLECTION_DEPRESSION_DEG, count))
    reflections["vertical_sine"] = (motion_ratio - 1) * np.sin(depression_rad) * np.cos(aoa_rad)
    cross_polar_phase = np.exp(1j * math.tau * rng.random(count))
    reflections["cross_polar"] = 10 ** (_REFLECTION_CROSS_POLAR_DB / 20) * cross_polar_phase
    return reflections, np.append(0.0, delay_s)


@jit_no_alloc
def _update_position(ue: Record, knots: Records, time_s: float) -> None:
    """Move a UE to `time_s` along the cubic Hermite curve through its knots."""
    t = time_s - ue.arrive_s
    while (
        ue.knot_index < ue.knot_count - 2
        and knots[ue.knot_index + 1].time_s <= t + TIME_TOLERANCE_S
    ):
        ue.knot_index += 1
    a, b = knots[ue.knot_index], knots[ue.knot_index + 1]
    span_s = max(b.time_s - a.time_s, 1e-12)
    s = min(max((t - a.time_s) / span_s, 0.0), 1.0)
    tangent_terms = (a.velocity * (1 - s) - b.velocity * s) * (span_s * s * (1 - s))
    position = a.position + (b.position - a.position) * (s * s * (3 - 2 * s)) + tangent_terms
    if ue.polar:
        ue.x_m = position.imag * math.sin(math.radians(position.real))
        ue.y_m = position.imag * math.cos(math.radians(position.real))
    else:
        ue.x_m, ue.y_m = position.real, position.imag


@jit_no_alloc
def _compute_blockage_fraction(ue: Record, time_s: float, ramp_s: float) -> float:
    inside_s = 0.0
    for cause in range(len(ue.blocked_from_s)):
        edge_s = min(time_s - ue.blocked_from_s[cause], ue.blocked_until_s[cause] - time_s)
        inside_s = max(inside_s, edge_s)
    return min(inside_s / ramp_s, 1.0)


@jit_no_alloc
def _compute_fading(reflection: Record, x_m: float, y_m: float) -> complex:
    """The sum of a reflection's waves at (`x_m`, `y_m`), with unit mean power."""
    real = imag = np.float32(0)
    for wave in range(WAVE_COUNT):
        shift_turns = reflection.x_turns_per_m[wave] * x_m + reflection.y_turns_per_m[wave] * y_m
        cos, sin = compute_phasor(wrap_turns(reflection.turns[wave] + shift_turns))
        real += cos
        imag += sin
    return complex(real, imag) / math.sqrt(WAVE_COUNT)


@jit_no_alloc
def _fill_ue_paths(
    ue: Record,
    reflections: Records,
    parameters: Record,
    horizontal_sine: FloatArray,
    vertical_sine: FloatArray,
    gain: ComplexArray,
) -> int:
    """Fill the paths of a UE at its position. Return the index of highest mean power."""
    range_m = max(math.sqrt(ue.x_m**2 + ue.y_m**2 + ue.drop_m**2), 1e-9)
    snr = parameters.snr_at_1m
    if parameters.exponent:
        snr /= max(range_m, 1.0) ** parameters.exponent
    snr = min(snr, 10 ** (MAX_SNR_DB / 10))
    blockage_db = parameters.depth_db * ue.blockage_fraction
    strongest_path, strongest_power = 0, 10 ** (-blockage_db / 10) if blockage_db else 1.0
    horizontal_sine[0], vertical_sine[0] = ue.x_m / range_m, -ue.drop_m / range_m
    cos, sin = compute_phasor(wrap_turns(-range_m / parameters.wavelength_m))
    gain[0] = complex(cos, sin) * math.sqrt(snr * strongest_power)
    for path in range(1, len(gain)):
        reflection = reflections[path - 1]
        ratio = reflection.motion_ratio
        horizontal_sine[path] = reflection.horizontal_sine + ratio * horizontal_sine[0]
        vertical_sine[path] = reflection.vertical_sine + ratio * vertical_sine[0]
        gain[path] = _compute_fading(reflection, ue.x_m, ue.y_m) * math.sqrt(snr * reflection.power)
        if reflection.power > strongest_power:
            strongest_path, strongest_power = path, reflection.power
    return strongest_path


@jit_no_alloc
def fill_paths(
    ues: Records,
    knots: Records,
    reflections: Records,
    parameters: Records,
    ue_indices: IntArray,
    time_s: FloatArray,
    true_deg: FloatArray,
    sines: FloatArray,
    gain: ComplexArray,
) -> None:
    """Fill the arrays of `Paths`, of shape (times, UEs, ...). `time_s` must not decrease.

    `true_deg` and `sines` have a further first axis: horizontal, then vertical.
    """
    for column in range(len(ue_indices)):
        ue_index = ue_indices[column]
        ue = ues[ue_index]
        for row in range(len(time_s)):
            _update_position(ue, knots[ue_index], time_s[row])
            ue.blockage_fraction = _compute_blockage_fraction(ue, time_s[row], parameters[0].ramp_s)
            horizontal, vertical = sines[0, row, column], sines[1, row, column]
            path = _fill_ue_paths(
                ue, reflections[ue_index], parameters[0], horizontal, vertical, gain[row, column]
            )
            for axis in range(2):
                sine = min(max(sines[axis, row, column, path], -1.0), 1.0)
                true_deg[axis, row, column] = math.degrees(math.asin(sine))
