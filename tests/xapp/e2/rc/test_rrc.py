import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
lazy from pycrate_asn1dir import RRCNR

from xapp.e2.rc import rrc

pytestmark = pytest.mark.slow

levels = st.integers(0, 127)
quantities = st.fixed_dictionaries({}, optional=dict.fromkeys(["rsrp", "rsrq", "sinr"], levels))


def create_beam_lists(index_name, results_name, max_index):
    beam = st.fixed_dictionaries(
        {index_name: st.integers(0, max_index)}, optional={results_name: quantities}
    )
    return st.lists(beam, min_size=1, max_size=40, unique_by=lambda item: item[index_name])


SIGNALS = {
    False: ("resultsSSB-Indexes", "ssb-Index", "ssb-Results", 63),
    True: ("resultsCSI-RS-Indexes", "csi-RS-Index", "csi-RS-Results", 95),
}
beam_results = st.fixed_dictionaries(
    {}, optional={name: create_beam_lists(*rest) for name, *rest in SIGNALS.values()}
)
cell_results = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(["resultsSSB-Cell", "resultsCSI-RS-Cell"], quantities)
)
cells = st.fixed_dictionaries(
    {
        "measResult": st.fixed_dictionaries(
            {"cellResults": cell_results}, optional={"rsIndexResults": beam_results}
        )
    },
    optional={"physCellId": st.integers(0, 1007), "cgi-Info": st.just({})},
)
serving_cells = st.fixed_dictionaries(
    {"servCellId": st.integers(0, 31), "measResultServingCell": cells},
    optional={"measResultBestNeighCell": cells},
)
results = st.fixed_dictionaries(
    {
        "measId": st.integers(1, 64),
        "measResultServingMOList": st.lists(serving_cells, min_size=1, max_size=2),
    },
    optional={"measResultNeighCells": cells.map(lambda cell: ("measResultListNR", [cell]))},
)


def encode_with_pycrate(name, content):
    message = {"message": ("c1", (name, content))}
    return RRCNR.NR_RRC_Definitions.UL_DCCH_Message.to_uper(message)


def encode_results(value):
    report = {"criticalExtensions": ("measurementReport", {"measResults": value})}
    return encode_with_pycrate("measurementReport", report)


def decode_beams(data, use_csi_rs=False):
    report = np.zeros(1, rrc.BEAM_REPORT)
    count = rrc.decode_beam_results(data, use_csi_rs, report)
    beams, rsrp = report[0]["beams"].tolist(), report[0]["rsrp"].tolist()
    return count if count < 0 else list(zip(beams[:count], rsrp[:count], strict=True))


@given(results)
def test_strongest_beams_of_the_first_serving_cell_equal_pycrates(value):
    data = encode_results(value)
    cell = value["measResultServingMOList"][0]["measResultServingCell"]["measResult"]
    for use_csi_rs, (list_name, index, name, _) in SIGNALS.items():
        listed = cell.get("rsIndexResults", {}).get(list_name, [])
        beams = [(b[index], b[name]["rsrp"]) for b in listed if "rsrp" in b.get(name, {})]
        expected = sorted(beams, key=lambda beam: -beam[1])[: rrc.MAX_KEPT_BEAMS]
        assert decode_beams(data, use_csi_rs) == expected


@pytest.mark.parametrize("use_csi_rs", SIGNALS)
def test_encoded_report_equals_pycrates(use_csi_rs):
    list_name, index, name, last = SIGNALS[use_csi_rs]
    beams = [{index: last, name: {"rsrp": 90}}, {index: 0, name: {"rsrp": 3}}]
    cell_name = list_name.replace("Indexes", "Cell")
    cell = {"cellResults": {cell_name: {"rsrp": 90}}, "rsIndexResults": {list_name: beams}}
    serving = {"servCellId": 0, "measResultServingCell": {"measResult": cell}}
    expected = encode_results({"measId": 1, "measResultServingMOList": [serving]})
    assert rrc.encode_measurement_report([last, 0], [90, 3], use_csi_rs) == expected


def test_other_message_and_every_truncation_are_distinguished():
    content = {
        "rrc-TransactionIdentifier": 0,
        "criticalExtensions": ("rrcReconfigurationComplete", {}),
    }
    other = encode_with_pycrate("rrcReconfigurationComplete", content)
    assert decode_beams(other) == rrc.OTHER_MESSAGE
    data = rrc.encode_measurement_report([1, 2], [90, 80], use_csi_rs=False)
    assert {decode_beams(data[:size]) for size in range(len(data))} == {rrc.TRUNCATED}
