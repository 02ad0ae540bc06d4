import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from e2sim.cell import Cell
from e2sim.e2ap import messages as m
from e2sim.e2ap import procedures
from e2sim.node.agent import MAX_SUBSCRIPTIONS, Agent
from e2sim.node.beam_encoder import encode_report_messages, split_report, unpack_control
from e2sim.node.beam_function import FUNCTION_ID
from e2sim.ru.batches import SOUNDING_RESULT, Soundings
from e2sim.scene.scenario import load_scenario
from tests.e2sim.e2ap.pdus import CLOCK, create_subscription, encode_control
from tests.mutations import mutate_bytes
from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.e2.beam.records import BEAM, BEAM_ELEVATION, MAX_SOUNDINGS_PER_REPORT, SOUNDING
from xapp.e2.e2ap import Request
from xapp.prediction.settings import WlrSettings


def make_agent(ues=2):
    overrides = {"ues": ues, "array.antennas": 16, "sounding.period_ms": 10, "channel.scatter": 0}
    return Agent(Cell(load_scenario(None, overrides)), node_id=1, clock_id=CLOCK)


def send_request(agent, message):
    (answer,) = agent.receive(procedures.encode_message(message))
    return procedures.decode_message(answer)


def decode_report(pdu):
    indication = e2ap.decode_indication(pdu)
    header = codec.decode_report_header(indication.header)
    return header, codec.decode_report(indication.message)


def send_control(agent, pdu):
    """The cause with which a control is refused, or None if it is acknowledged."""
    (answer,) = agent.receive(pdu)
    cause = e2ap.decode_control_outcome(answer).cause
    return cause and cause[1]


def get_steered_deg(agent):
    return agent.cell.get_ue_views()[0].steered_deg


@pytest.fixture
def agent():
    agent = make_agent()
    assert send_request(agent, create_subscription()) == m.SubscriptionResponse(
        create_subscription().request, (1,)
    )
    agent.advance(0.02)
    return agent


def test_setup_has_exactly_the_elements_that_e2mgr_needs():
    pdu = make_agent().create_setup_request()
    setup = procedures.decode_message(pdu)
    elements = procedures._PDU.get_val()[1]["value"][1]["protocolIEs"]
    assert [element["id"] for element in elements] == [49, 3, 10, 50]
    assert [function.oid for function in setup.functions] == [codec.OID]
    assert setup.components


@pytest.mark.parametrize(("period_ms", "rounds"), [(1, 1), (10, 1), (25, 3), (70, 7)])
def test_reports_hold_every_sounding_once_at_whole_soundings(period_ms, rounds):
    agent = make_agent()
    send_request(agent, create_subscription(period_ms=period_ms))
    reports = [decode_report(pdu) for pdu in agent.advance(0.205)]
    assert {header for header, _ in reports} == {(CLOCK, 1, rounds * 0.01, 0)}
    soundings = np.concatenate([report.soundings for _, report in reports])
    assert len(reports) == 21 // rounds
    assert soundings["time_s"] == pytest.approx(np.repeat(np.arange(21) * 0.01, 2))


def test_an_empty_cell_sends_empty_reports():
    agent = make_agent(ues=0)
    send_request(agent, create_subscription())
    assert [len(decode_report(pdu)[1].soundings) for pdu in agent.advance(0.02)] == [0, 0, 0]


def test_a_large_report_is_split_into_pdus_that_e2term_reads():
    agent = make_agent(ues=150)
    send_request(agent, create_subscription(period_ms=20))
    pdus = agent.advance(0.01)
    assert [len(decode_report(pdu)[1].soundings) for pdu in pdus] == [140, 140, 20]
    assert max(map(len, pdus)) <= 8192


@given(st.lists(st.integers(1, 300), max_size=12))
def test_splitting_loses_nothing_and_divides_a_ue_only_above_the_limit(counts):
    rows = sorted((time, ue) for ue, count in enumerate(counts) for time in range(count))
    soundings = np.zeros(len(rows), SOUNDING)
    soundings[["time_s", "ue"]] = rows or (0, 0)
    parts = list(split_report(soundings, MAX_SOUNDINGS_PER_REPORT))
    joined = np.concatenate(parts)
    for part in parts:
        assert len(part) <= MAX_SOUNDINGS_PER_REPORT
        assert (np.diff(part["time_s"]) >= 0).all()
    for ue, count in enumerate(counts):
        assert joined["time_s"][joined["ue"] == ue].tolist() == list(range(count))
        assert sum(ue in part["ue"] for part in parts) == -(-count // MAX_SOUNDINGS_PER_REPORT)


def test_controls_move_the_beam_from_a_to_b_and_back_a_thousand_times(agent):
    for sequence in range(1, 2001):
        aoa_deg = 20 if sequence % 2 else -35
        assert send_control(agent, encode_control(agent.cell, aoa_deg, sequence=sequence)) is None
        assert get_steered_deg(agent) == aoa_deg
        agent.advance(agent.cell.time_s + 0.001)


def test_reports_give_the_loop_delay_even_of_an_expired_control(agent):
    agent.advance(0.5)
    (answer,) = agent.receive(encode_control(agent.cell, 20, basis_s=0.02, life_s=0.1, sequence=7))
    assert e2ap.decode_control_outcome(answer)[1:3] == ((7).to_bytes(4), None)
    _, report = decode_report(agent.advance(0.51)[0])
    assert (report.applied_sequence, report.applied_age_s) == (7, pytest.approx(0.48))
    assert agent.cell.get_ue_views()[0].forecast_deg is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"aoa_deg": 91}, "control-message-invalid"),
        ({"aoa_deg": np.nan}, "control-message-invalid"),
        ({"basis_s": 5.0}, "control-message-invalid"),
        ({"clock_id": CLOCK + 1}, "control-timer-expired"),
        ({"epoch": 2}, "request-id-unknown"),
        ({"function_id": 1}, "ran-function-id-invalid"),
    ],
)
def test_a_bad_control_fails_and_keeps_the_beam(agent, change, cause):
    agent.receive(encode_control(agent.cell, 20))
    assert send_control(agent, encode_control(agent.cell, **{"aoa_deg": -35, **change})) == cause
    assert get_steered_deg(agent) == 20
    assert agent.stats.controls_refused == {cause: 1}


def test_a_former_owner_is_ignored_while_the_new_one_controls(agent):
    send_request(agent, create_subscription(instance_id=2, owner="successor"))
    assert send_control(agent, encode_control(agent.cell, 10, epoch=1)) is None
    assert send_control(agent, encode_control(agent.cell, 20, epoch=2)) is None
    assert (
        send_control(agent, encode_control(agent.cell, 30, epoch=1)) == "control-failed-to-execute"
    )
    agent.advance(agent.cell.time_s + 1)
    assert send_control(agent, encode_control(agent.cell, 30, epoch=1)) is None


def test_a_repeated_request_is_one_subscription(agent):
    assert isinstance(send_request(agent, create_subscription()), m.SubscriptionResponse)
    assert [decode_report(pdu)[0].epoch for pdu in agent.advance(0.03)] == [1]
    assert send_request(agent, create_subscription(period_ms=20)).cause[1] == "duplicate-action"


def test_subscriptions_that_cannot_be_served_fail_by_name(agent):
    valid = create_subscription(instance_id=2)
    request, trigger, (action,) = valid.request, valid.event_trigger, valid.actions
    for message, cause in [
        ((Request(123, 2, 1), trigger, (action,)), "ran-function-id-invalid"),
        ((request, trigger, (action, action)), "excessive-actions"),
        ((request, trigger, (action._replace(type="insert"),)), "action-not-supported"),
        ((request, b"\x08\x02\x10\x0a", (action,)), "action-not-supported"),
    ]:
        assert send_request(agent, m.SubscriptionRequest(*message)).cause[1] == cause
    assert "version 2 is not supported" in agent.stats.last_fault
    answers = [
        send_request(agent, create_subscription(instance_id=2 + n))
        for n in range(MAX_SUBSCRIPTIONS)
    ]
    assert isinstance(answers[-2], m.SubscriptionResponse)
    assert answers[-1].cause[1] == "function-resource-limit"


@pytest.mark.parametrize("ending", ["delete", "reset", "setup"])
def test_an_ended_subscription_neither_reports_nor_controls(agent, ending):
    request = Request(123, 1, FUNCTION_ID)
    if ending == "delete":
        assert send_request(agent, m.DeleteRequest(request)) == m.DeleteResponse(request)
    elif ending == "reset":
        assert send_request(
            agent, m.ResetRequest(3, ("misc", "om-intervention"))
        ) == m.ResetResponse(3)
    else:
        agent.create_setup_request()
    assert agent.advance(0.1) == []
    assert send_control(agent, encode_control(agent.cell, 20)) == "request-id-unknown"
    assert send_request(agent, m.DeleteRequest(request)).cause[1] == "request-id-unknown"
    send_request(agent, create_subscription())
    assert decode_report(agent.advance(0.11)[0])[0].epoch == 2


def test_the_subscription_sets_the_wlr_until_it_ends(agent):
    def measure_window():
        agent.advance(agent.cell.time_s + 0.3)
        return agent.cell.get_ue_views()[0].window

    default_window = measure_window()
    message = create_subscription(instance_id=2, wlr=WlrSettings(window=20))
    send_request(agent, message)
    assert measure_window() > default_window
    send_request(agent, m.DeleteRequest(message.request))
    assert measure_window() < 20


def test_malformed_pdu_gets_an_error_indication_but_an_error_indication_gets_nothing(agent):
    (answer,) = agent.receive(b"\x00\x08junk")
    assert procedures.decode_message(answer).cause == ("protocol", "transfer-syntax-error")
    assert agent.receive(answer) == agent.receive(answer[:-1]) == []
    (answer,) = agent.receive(bytes.fromhex("00060003000000"))  # RIC Service Query
    assert procedures.decode_message(answer).cause == ("protocol", "abstract-syntax-error-reject")
    assert (agent.stats.malformed, agent.stats.error_indications) == (2, 1)


def test_damaged_pdus_never_raise_and_move_no_beam_unless_acknowledged(agent):
    seeds = [
        encode_control(agent.cell, 20),
        procedures.encode_message(create_subscription(instance_id=2)),
    ]

    @settings(max_examples=500)
    @given(st.one_of(*map(mutate_bytes, seeds)))
    def check_pdu(pdu):
        before = agent.stats.controls_applied, agent.cell.get_ue_views()
        assert all(len(answer) <= 8192 for answer in agent.receive(pdu))
        assert agent.stats.controls_applied > before[0] or agent.cell.get_ue_views() == before[1]

    check_pdu()


def test_elevations_of_a_panel_reach_the_wire_in_reports_that_fit():
    records = np.zeros(150, SOUNDING_RESULT)
    records["ue"], records["path_count"] = np.arange(150), 1
    records["elevation_deg"][:, 0] = np.arange(150) / 4
    messages = encode_report_messages(Soundings(records, has_elevation=True), 0, 0.0)
    parts = [codec.decode_report(message).soundings for message in messages]
    assert [len(part) for part in parts] == [108, 42]
    assert np.concatenate(parts)["elevation_deg"].tolist() == records["elevation_deg"].tolist()


def test_optional_fields_of_a_control_reach_the_cell():
    beams = np.zeros(2, BEAM)
    beams["ue"], beams["basis_s"] = [1, 2], 3.0
    elevations = np.array([(-5, 1, 2, 3)] * 2, BEAM_ELEVATION)
    controls = unpack_control(codec.Control(beams, 1, elevations, np.array([0.5, 1]), [2]))
    fields = ["elevation_deg", "elevation_sigma_deg", "next_sounding_s", "full_scan"]
    assert controls.has_elevation
    assert controls.records[fields].tolist() == [(-5, 3, 3.5, 0), (-5, 3, 4, 1)]


@pytest.mark.parametrize("schedule", ["fixed", "xapp"])
@pytest.mark.parametrize("ue_count", [0, 2])
def test_long_period_gives_one_report_a_period_and_announces_a_budget(schedule, ue_count):
    overrides = {"ues": ue_count, "sounding.period_ms": 640, "sounding.schedule": schedule}
    agent = Agent(Cell(load_scenario("smooth", overrides)), node_id=1, clock_id=CLOCK)
    send_request(agent, create_subscription())
    reports = [decode_report(pdu) for pdu in agent.advance(1.5)]
    assert [len(report.soundings) for _, report in reports] == [ue_count] * 3
    assert reports[0][0][2:] == (0.64, 0.64 if schedule == "xapp" else 0)


def test_sounding_is_reported_when_rounding_puts_the_time_just_before_it(agent):
    assert len(agent.advance(0.03 - 1e-12) + agent.advance(0.035)) == 1
