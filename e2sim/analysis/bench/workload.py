"""Reports to benchmark with: real MUSIC output from a rich channel, repeated indefinitely."""

import functools
from collections.abc import Iterator
from itertools import count

import numpy as np
import polars as pl

from e2sim.cell import Cell
from e2sim.node.beam_encoder import encode_report_messages
from e2sim.ru.batches import SOUNDING_RESULT, Soundings
from e2sim.scene.scenario import load_scenario
from xapp.arrays import Records
from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.radio.measurements import MAX_PATHS

PERIOD_S = 0.01
SCENE_UES = 128
_SCENE_SOUNDINGS = 200
_LOOP_DELAY_S = 0.001


@functools.cache
def _simulate_scene() -> Records:
    """SOUNDING_RESULT records, (soundings, UEs): vehicles, 16 antennas, 20 dB, four paths."""
    overrides = {
        "ues": SCENE_UES,
        "array.antennas": 16,
        "sounding.period_ms": round(1000 * PERIOD_S),
        "channel.snr_db": 20,
        "channel.scatter": 0.8,
    }
    soundings = Cell(load_scenario(None, overrides)).advance((_SCENE_SOUNDINGS - 1) * PERIOD_S)
    return soundings.records.reshape(_SCENE_SOUNDINGS, SCENE_UES)


def generate_soundings(ue_count: int) -> Iterator[Records]:
    """Yield one sounding of all UEs for each period. The scene repeats forwards and backwards."""
    scene = _simulate_scene()[:, np.arange(ue_count) % SCENE_UES]
    scene["ue"] = np.arange(ue_count)
    reversed_scene = scene[-2:0:-1].copy()
    reversed_scene["wlr_rate_dps"] *= -1
    cycle = np.concatenate([scene, reversed_scene])
    for step in count():
        records = cycle[step % len(cycle)].copy()
        records["time_s"] = step * PERIOD_S
        yield records


def encode_indications(
    records: Records, request: e2ap.Request, applied_sequence: int, period_s: float = PERIOD_S
) -> Iterator[bytes]:
    """One sounding's PDUs, of up to 128 UEs each."""
    header = codec.encode_report_header(codec.ReportHeader(1, 1, period_s))
    for start in range(0, len(records), SCENE_UES):
        soundings = Soundings(records[start : start + SCENE_UES])
        (message,) = encode_report_messages(soundings, applied_sequence, _LOOP_DELAY_S)
        yield e2ap.encode_indication(e2ap.Indication(request, 1, header, message))


def build_reports_table(ue_count: int, sounding_count: int) -> pl.DataFrame:
    """The columns of a reports CSV."""
    stream = generate_soundings(ue_count)
    records = np.frombuffer(
        b"".join(next(stream).tobytes() for _ in range(sounding_count)), SOUNDING_RESULT
    )
    row, path = np.nonzero(np.arange(MAX_PATHS) < records["path_count"][:, None])
    columns = {
        "time_s": records["time_s"][row].round(6),
        "ue": records["ue"][row],
        "aoa_deg": records["aoa_deg"][row, path].round(4),
        "snr_db": records["snr_db"][row, path].round(2),
    }
    return pl.DataFrame(columns)
