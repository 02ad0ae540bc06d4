"""The calibration file: each channel's phase and gain."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from e2sim.captures.options import ArrayShape
from xapp.arrays import ComplexArray
from xapp.errors import InputError
from xapp.files.text import read_json_object
from xapp.radio.geometry import ArrayGeometry
from xapp.validation import Model

_VERSIONS = (1, 2)
_PANEL_FIELDS = {"elevation_deg", "rows", "polarisations"}
"""What version 2 adds. A single-polarised line array is still written as version 1."""


class Calibration(Model):
    """The lists are in the order of the capture's channels."""

    version: Literal[1, 2]
    angle_deg: float = Field(ge=-90, le=90)
    """The source's horizontal cone angle."""
    elevation_deg: float = Field(default=0.0, ge=-90, le=90)
    rows: int = Field(default=1, ge=1)
    polarisations: int = Field(default=1, ge=1, le=2)
    spacing: float = Field(gt=0)
    reverse: bool
    phase_deg: list[float]
    """Each channel's offset from the first."""
    gain_db: list[Annotated[float, Field(ge=-60, le=60)]]
    """Each channel's gain over their median."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.gain_db) != len(self.phase_deg):
            raise ValueError("phase_deg and gain_db must have the same length")
        if len(self.phase_deg) % (self.rows * self.polarisations):
            raise ValueError("the length of phase_deg must be a multiple of rows × polarisations")
        return self

    @property
    def geometry(self) -> ArrayGeometry:
        columns = len(self.phase_deg) // (self.rows * self.polarisations)
        return ArrayGeometry(columns, self.rows, self.polarisations, self.spacing)

    def compute_correction(self, geometry: ArrayGeometry, reverse: bool) -> ComplexArray:
        """The factor for each channel. Raises `InputError` if `geometry` was not calibrated."""
        if geometry.channel_count != len(self.phase_deg):
            raise InputError(
                f"the calibration is for {len(self.phase_deg)} antennas, "
                f"the capture has {geometry.channel_count}"
            )
        # The response at broadside is the same for every geometry.
        if self.angle_deg or self.elevation_deg:
            if (geometry.rows, geometry.polarisations) != (self.rows, self.polarisations):
                shape = ArrayShape(self.rows, self.geometry.columns, self.polarisations)
                raise InputError(f"the calibration was made for --shape {shape}; use the same here")
            if not math.isclose(geometry.spacing, self.spacing, rel_tol=0.01):
                raise InputError(
                    f"the calibration was made for a spacing of {self.spacing:g} wavelengths, "
                    f"not {geometry.spacing:g}; give both commands the same --spacing"
                )
        if self.angle_deg and reverse != self.reverse:
            preposition = "with" if self.reverse else "without"
            raise InputError(f"the calibration was made {preposition} --reverse; do the same here")
        error = 10 ** (np.array(self.gain_db) / 20) * np.exp(1j * np.radians(self.phase_deg))
        correction: ComplexArray = (1 / error).astype(np.complex64)
        return correction

    def encode_json(self) -> str:
        return (
            self.model_dump_json(indent=2, exclude=_PANEL_FIELDS if self.version == 1 else None)
            + "\n"
        )


def read_calibration(path: Path) -> Calibration:
    data = read_json_object(path)
    if isinstance(version := data.get("version"), int) and version not in _VERSIONS:
        raise InputError(f"{path}: a calibration of version {version}; expected version 1 or 2")
    return Calibration.validate_input(data, str(path))
