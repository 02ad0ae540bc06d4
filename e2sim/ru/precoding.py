"""From angles to weights (section 3.4): matched filter, zero forcing, MMSE and the Taylor taper.

A UE's beam starts as v = taper·a(θ). To null the others, whose steering vectors are the columns of
A, it becomes

    w = v - A·(AᴴA + D)⁻¹·Aᴴ·v

With D = δ·N·I that is regularised zero forcing. With D = diag(1 / snr), and the interferers among
the others, it is MMSE. Untapered, both are the usual A·(AᴴA + D)⁻¹ but for scale. Both
polarisations use the same weights, and the taper runs along each row.
"""

import functools

import numpy as np
lazy from scipy.signal.windows import taylor

from e2sim.ru.resolution import BEAMWIDTH
from e2sim.scene.phasors import compute_array_responses
from e2sim.scene.ru_settings import BeamSettings
from xapp.arrays import BoolArray, ComplexArray, FloatArray, Records
from xapp.jit import jit_no_alloc
from xapp.radio.geometry import ArrayGeometry

type Interferers = tuple[FloatArray, FloatArray, FloatArray]
"""The two angles in degrees of each interferer, and its linear power over the noise."""

_MIN_TAPERED_COLUMNS = 8
_MIN_LOADING = 1e-5  # times N: what single precision can invert


@functools.cache
def compute_taylor_taper(antennas: int, side_lobe_db: float) -> FloatArray:
    """A Taylor window, with the usual 2A² + 1/2 level side lobes, and at least four."""
    if antennas < _MIN_TAPERED_COLUMNS:
        return np.ones(antennas, np.float32)
    a = np.arccosh(10 ** (side_lobe_db / 20)) / np.pi
    level_lobes = max(int(np.ceil(2 * a**2 + 0.5)), 4)
    return np.asarray(taylor(antennas, level_lobes, side_lobe_db, norm=False), np.float32)


class Precoder:
    """Makes the weights of groups of UEs that are served at once."""

    def __init__(self, settings: BeamSettings, geometry: ArrayGeometry) -> None:
        self._settings = settings
        self._geometry = geometry

    def compute_weights(
        self, aims: Records, served: BoolArray, snr: FloatArray, interferers: Interferers
    ) -> ComplexArray:
        """Weights of unit norm, of shape (groups, UEs, elements), and zero where not `served`.

        The AIM records, `served` and the linear per-element `snr` have the shape (groups, UEs).
        """
        settings, geometry, tapered = self._settings, self._geometry, aims["tapered"]
        sines = np.sin(np.radians(aims["aoa_deg"])), np.sin(np.radians(aims["elevation_deg"]))
        a = compute_array_responses(geometry, *sines)
        a[~served] = 0
        w = a.copy()
        if tapered.any():
            taper = compute_taylor_taper(geometry.columns, settings.side_lobe_db)
            w.view(np.float32)[tapered] *= np.tile(taper.repeat(2), geometry.rows)
        if settings.precoder == "mmse":
            _project_out_others(w, *self._append_interferers(a, snr, interferers), served)
        elif settings.precoder != "matched":
            nulling = served if settings.precoder == "zf" else self._find_close_ues(*sines, served)
            if nulling.any():
                loading = np.full(served.shape, settings.regularisation * geometry.element_count)
                _project_out_others(w, a, loading, nulling)
        pairs = w.view(np.float32)
        pairs *= (np.vecdot(pairs, pairs)[..., None] + np.float32(1e-30)) ** -0.5
        return w

    def _find_close_ues(
        self, horizontal_sine: FloatArray, vertical_sine: FloatArray, served: BoolArray
    ) -> BoolArray:
        columns, rows, close = self._geometry.columns, self._geometry.rows, np.empty_like(served)
        x, y = columns * horizontal_sine, (rows if rows > 1 else 0) * vertical_sine
        _fill_close(x, y, served, self._settings.close_beamwidths * BEAMWIDTH, close)
        return close

    def _append_interferers(
        self, a: ComplexArray, snr: FloatArray, interferers: Interferers
    ) -> tuple[ComplexArray, FloatArray]:
        """The steering vectors and the diagonal loading of MMSE."""
        aoa_deg, elevation_deg, inr = interferers
        sines = np.sin(np.radians(aoa_deg)), np.sin(np.radians(elevation_deg))
        others = compute_array_responses(self._geometry, *sines)
        a = np.concatenate([a, np.tile(others, (len(a), 1, 1))], axis=1)
        power = np.concatenate([snr, np.tile(inr, (len(a), 1))], axis=1)
        return a, np.maximum(1 / power, _MIN_LOADING * self._geometry.element_count)


@jit_no_alloc
def _fill_close(
    x: FloatArray, y: FloatArray, served: BoolArray, max_distance: float, close: BoolArray
) -> None:
    for group in range(len(x)):
        for k in range(x.shape[1]):
            near_count = 0
            for j in range(x.shape[1]):
                distance2 = (x[group, j] - x[group, k]) ** 2 + (y[group, j] - y[group, k]) ** 2
                near_count += served[group, j] and distance2 <= max_distance**2
            close[group, k] = served[group, k] and near_count > 1


@jit_no_alloc
def _invert_gram(gram: ComplexArray, loading: FloatArray, g: ComplexArray) -> None:
    """g = (gram + diag(loading))⁻¹ by Gauss-Jordan, which needs no pivoting for such a matrix."""
    size = len(g)
    for i in range(size):
        for j in range(size):
            g[i, j] = gram[i, j]
        g[i, i] += loading[i]
    for pivot in range(size):
        scale, g[pivot, pivot] = 1 / g[pivot, pivot].real, 1
        for j in range(size):
            g[pivot, j] *= scale
        for i in range(size):
            if i != pivot:
                factor, g[i, pivot] = g[i, pivot], 0
                for j in range(size):
                    g[i, j] -= factor * g[pivot, j]


@jit_no_alloc
def _solve_excluding(k: int, g: ComplexArray, b: ComplexArray, x: ComplexArray) -> None:
    """Solve for x as if row and column k had been left out of the matrix whose inverse is g."""
    own = 0j
    for j in range(len(g)):
        own += g[k, j] * b[j]
    own *= 1 / g[k, k].real
    for i in range(len(g)):
        total = -g[i, k] * own
        for j in range(len(g)):
            total += g[i, j] * b[j]
        x[i] = total


@jit_no_alloc
def _solve_groups(
    gram: ComplexArray,
    loading: FloatArray,
    b: ComplexArray,
    nulling: BoolArray,
    g: ComplexArray,
    x: ComplexArray,
) -> None:
    for group in range(len(gram)):
        inverted = False
        for k in range(nulling.shape[1]):
            if nulling[group, k]:
                if not inverted:
                    _invert_gram(gram[group], loading[group], g)
                    inverted = True
                _solve_excluding(k, g, b[group, k], x[group, k])


def _project_out_others(
    v: ComplexArray, a: ComplexArray, loading: FloatArray, nulling: BoolArray
) -> None:
    """Subtract A·(AᴴA + D)⁻¹·Aᴴ·vₖ from each `nulling` vₖ, with A = `a` without its row k."""
    a_h = a.conj()
    b = v @ a_h.mT
    x, g = np.zeros_like(b), np.empty((a.shape[1], a.shape[1]), np.complex128)
    _solve_groups(a_h @ a.mT, loading, b, nulling, g, x)
    v -= x @ a
