"""Indications of UEs that drive one route, one after another, into the same blockage."""

from tests.reports import create_soundings, encode_beam_indication

BLOCKED_DEG = 50.0
PERIOD_S = 0.08


def generate_pass_reports(ue):
    """Yield the time and the PDU of each report of one UE."""
    for step in range(50):
        aoa_deg, time_s = 10 * step * PERIOD_S - 30, 5 * ue + step * PERIOD_S
        records = create_soundings(time_s, {ue: aoa_deg if aoa_deg < 0 else BLOCKED_DEG})
        yield time_s, encode_beam_indication(records, period_s=PERIOD_S)
