"""Site models for tables of soundings: one for each cell, run causally, saved and loaded."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from xapp.arrays import FloatArray
from xapp.errors import InputError, MalformedError
from xapp.files.output import write_atomically
from xapp.files.registry import register_inputs
from xapp.prediction.site import MAX_GAP_S, MIN_FORECAST_COUNT, MIN_TRACK_COUNT
from xapp.radio.forecasts import Forecasts
from xapp.radio.measurements import Measurements
lazy from xapp.prediction.site.model import SiteModel, SiteStatus
lazy from xapp.prediction.site.state import UE_STATE
lazy from xapp.prediction.site.storage import MAGIC, decode_site_models, encode_site_models

MAX_FILE_BYTES = 1 << 30
_ROWS_PER_BLOCK = 1 << 14  # bounds the copies that put rows in order of time


class SiteModels:
    """A site model for each cell label. Input without a `cell` column has the label ""."""

    def __init__(self, *, use_svr: bool = True, is_retained: bool = True) -> None:
        """Without `is_retained`, each model is discarded after its cell's rows."""
        self._models: dict[str, SiteModel] = {}
        self._use_svr = use_svr
        self._is_retained = is_retained

    @classmethod
    def load(cls, path: str | PathLike[str], *, use_svr: bool = True) -> Self:
        """Read a file that `save` wrote, or a node's value from SDL."""
        register_inputs(path := Path(path))
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: more than the limit of {MAX_FILE_BYTES:,} bytes")
        with path.open("rb") as file:
            data = file.read(len(MAGIC))
            data += file.read() if data == MAGIC else b""
        models = cls(use_svr=use_svr)
        try:
            models._models = decode_site_models(data)
        except MalformedError as error:
            raise InputError(f"{path}: {error}") from None
        for model in models._models.values():
            model.use_svr = use_svr
        return models

    def save(self, path: str | PathLike[str]) -> None:
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(self.encode())

    def encode(self) -> bytes:
        """Learn from the last soundings, as if every track had ended, and return the file."""
        for model in self._models.values():
            model.finish_training()
        return encode_site_models(self._models)

    def get_status(self) -> dict[str, SiteStatus]:
        return {cell: model.get_status() for cell, model in self._models.items()}

    def get_model(self, cell: str) -> SiteModel:
        """Return a cell's model, or a new one. The label "" also selects a sole model."""
        if not cell and len(self._models) == 1:
            return next(iter(self._models.values()))
        if cell not in self._models:
            if not self._is_retained:
                return SiteModel(use_svr=self._use_svr)
            self._models[cell] = SiteModel(use_svr=self._use_svr)
        return self._models[cell]

    def correct_forecasts(
        self,
        cell: str,
        measurements: Measurements,
        forecasts: Forecasts,
        clock_s: FloatArray,
        horizon_s: float,
    ) -> None:
        """Correct in place the forecasts of one cell's rows, each by what preceded it.

        The rows are sorted by `ue_index` and then by time. `clock_s` is the time that UEs share.
        """
        is_first_row = np.diff(measurements.ue_index, prepend=-1) != 0
        track_count = is_first_row.sum() + (np.diff(measurements.time_s) > MAX_GAP_S - 1e-3).sum()
        has_history = len(measurements) > MIN_FORECAST_COUNT and track_count >= MIN_TRACK_COUNT
        if not (has_history or self._is_retained):
            return  # the model would change nothing, so its kernels need not be loaded
        model = self.get_model(cell)
        ue_index = np.cumsum(is_first_row, dtype=np.int32) - 1
        # Each UE's own times increase even where the input's clock wraps.
        offsets_s = clock_s[is_first_row] - clock_s[is_first_row].min()
        offsets_s = offsets_s.round(6) - measurements.time_s[is_first_row]
        time_s = (offsets_s[ue_index] + measurements.time_s).round(6)
        order, ues = np.argsort(time_s, kind="stable"), np.zeros(len(offsets_s), UE_STATE)
        stored = forecasts.records.view(f"V{forecasts.records.itemsize}")  # copies as bytes
        for start in range(0, len(order), _ROWS_PER_BLOCK):
            rows = order[start : start + _ROWS_PER_BLOCK]
            records, corrected = measurements.records.take(rows), forecasts.records.take(rows)
            records["ue_index"], records["time_s"] = ue_index[rows], time_s[rows]
            model.update_table(
                ues,
                replace(measurements, records=records),
                replace(forecasts, records=corrected),
                horizon_s,
            )
            stored[rows] = corrected.view(stored.dtype)
        if self._is_retained:
            model.finish_training()  # the next table may have another clock
