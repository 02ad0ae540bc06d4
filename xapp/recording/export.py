"""The reports in a recording, as a reports CSV or a beam reports CSV."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from xapp.arrays import IntArray, Records
from xapp.control.stats import Stats
from xapp.e2.rc.model import tabulate_beam_reports
from xapp.e2.service_model import ATTACH_BITS, ServiceModel
from xapp.radio.measurements import MAX_PATHS, MEASUREMENT
from xapp.tables.write import encode_csv

_SOUNDINGS_PER_CHUNK = 1 << 15
_REPORTS_COLUMNS = "time_s", "ue", "aoa_deg", "snr_db"


@dataclass(slots=True)
class _Batch:
    records: bytearray = field(default_factory=bytearray)
    ues: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)


class Exporter:
    """A UE is labelled `node/id`. Later users of an id, and a restarted node's, add `/2`, `/3`.

    The rows wait in `spool`, a temporary file, because the last report may add a column.
    """

    def __init__(self, spool: BinaryIO) -> None:
        self.row_count = 0
        self._spool = spool
        self._chunk_sizes: list[int] = []
        self._columns: dict[str, None] = {}
        self._stats = Stats()
        self._nodes: set[str] = set()
        self._labels: dict[tuple[str, int, int], str] = {}
        self._label_counts: Counter[str] = Counter()
        self._measurements, self._beam_reports = _Batch(), _Batch()

    def add_report(self, node: str, model: ServiceModel, report: Records) -> None:
        for ue_key in model.departed_ue_keys:
            self._labels.pop((node, model.clock_id, ue_key), None)
        if not len(report):
            return
        if model.name == "rc":
            ue_keys, batch = report["ue"] << ATTACH_BITS, self._beam_reports
        else:
            ue_keys, measurements = model.unpack_report(report, self._stats.sounding_counts)
            report, batch = measurements.records, self._measurements
        batch.records += report.tobytes()
        batch.ues += [self._get_label(node, model.clock_id, key) for key in ue_keys.tolist()]
        batch.nodes += [node] * len(ue_keys)
        self._nodes.add(node)
        if len(batch.ues) >= _SOUNDINGS_PER_CHUNK:
            self._spool_batches()

    def write_csv(self, file: BinaryIO) -> None:
        self._spool_batches()
        names = list(self._columns or _REPORTS_COLUMNS)
        names += ["cell"] * (len(self._nodes) > 1)
        file.write(encode_csv(pl.DataFrame(schema=names), header=True))
        self._spool.seek(0)
        for size in self._chunk_sizes:
            chunk = pl.read_ipc(self._spool.read(size))
            columns = [
                name if name in chunk.columns else pl.lit(None).alias(name) for name in names
            ]
            file.write(encode_csv(chunk.select(columns), header=False))

    def _spool_batches(self) -> None:
        for batch, tabulate in (
            (self._measurements, _tabulate_measurements),
            (self._beam_reports, tabulate_beam_reports),
        ):
            if batch.ues:
                rows, columns = tabulate(bytes(batch.records))
                ues = pl.Series(batch.ues, dtype=pl.String).gather(rows)
                chunk = pl.DataFrame({"time_s": None, "ue": ues} | columns, nan_to_null=True)
                chunk = chunk.with_columns(pl.col("^predicted_beam.*$").cast(pl.Int64))
                self._columns |= dict.fromkeys(chunk.columns)
                chunk = chunk.with_columns(cell=pl.Series(batch.nodes).gather(rows))
                self._chunk_sizes.append(self._spool.write(chunk.write_ipc(None).getvalue()))
                self.row_count += len(chunk)
        self._measurements, self._beam_reports = _Batch(), _Batch()

    def _get_label(self, node: str, clock_id: int, ue_key: int) -> str:
        key = node, clock_id, ue_key
        if key not in self._labels:
            label = f"{node}/{ue_key >> ATTACH_BITS}"
            count = self._label_counts[label] = self._label_counts[label] + 1
            self._labels[key] = label if count == 1 else f"{label}/{count}"
        return self._labels[key]


def _tabulate_measurements(packed: bytes) -> tuple[IntArray, dict[str, Any]]:
    """Return a row for each path of joined measurements: their number, and the columns."""
    records = np.frombuffer(packed, MEASUREMENT)
    row, path = np.nonzero(np.arange(MAX_PATHS) < records["path_count"][:, None])
    columns = {
        "time_s": records["time_s"][row],
        "aoa_deg": records["aoa_deg"][row, path].astype(np.float32),
        "snr_db": records["snr_db"][row, path].round(2),
    }
    if np.isfinite(elevation_deg := records["elevation_deg"][row, path]).any():
        columns["elevation_deg"] = elevation_deg.astype(np.float32)
    return row, columns
