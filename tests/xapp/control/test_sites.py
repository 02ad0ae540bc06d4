"""The site model in the controller."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx

from tests.reports import decode_beams
from tests.xapp.prediction.site.blockage import BLOCKED_DEG, generate_pass_reports
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.errors import MalformedError

pytestmark = pytest.mark.slow


def simulate_passes(controller, ues, node="a"):
    """Return the controls. Each UE drives the same route into the same blockage."""
    return [
        controller.on_indication(node, pdu, time_s)
        for ue in ues
        for time_s, pdu in generate_pass_reports(ue)
    ]


def count_blocked_controls(controls):
    return sum(decode_beams(pdu)["aoa_deg"][0] == approx(BLOCKED_DEG, abs=1) for pdu in controls)


def create_controller(**settings):
    return Controller(ControlSettings(horizon_ms=320, **settings))


@pytest.fixture(scope="module")
def trained():
    simulate_passes(controller := create_controller(), range(12))
    return controller.sites.encode_model("a")


@pytest.fixture(scope="module")
def untrained_count():
    return count_blocked_controls(simulate_passes(create_controller(), [0]))


def test_controls_anticipate_a_blockage_learned_from_earlier_users(untrained_count):
    simulate_passes(controller := create_controller(), range(12))
    assert count_blocked_controls(simulate_passes(controller, [12])) >= untrained_count + 3
    assert count_blocked_controls(simulate_passes(controller, [13], node="b")) == untrained_count


def test_the_setting_disables_the_site_model(untrained_count):
    simulate_passes(controller := create_controller(site_model=False), range(12))
    assert count_blocked_controls(simulate_passes(controller, [12])) == untrained_count
    assert controller.sites.get_statuses() == {}


def test_a_restored_model_outlasts_an_empty_cell(trained, untrained_count):
    controller = create_controller()
    assert controller.sites.restore_model("a", trained)
    simulate_passes(controller, [0])
    controller.expire_state(3600)
    assert controller.get_view() == {}
    assert count_blocked_controls(simulate_passes(controller, [1000])) >= untrained_count + 3
    assert not controller.sites.restore_model("a", trained), "the running model has seen more"
    with pytest.raises(MalformedError):
        controller.sites.restore_model("a", trained[:-1])


def test_the_number_of_models_is_bounded():
    controller = create_controller(max_nodes=2)
    for index, node in enumerate("abcd"):
        simulate_passes(controller, [10 * index], node)
        controller.expire_state(50 * index + 40)
    assert list(controller.sites.get_statuses()) == ["c", "d"]


def test_stalled_training_delays_no_control_and_bounds_the_log():
    controller, release = create_controller(), threading.Event()
    with ThreadPoolExecutor(1) as controller.sites.executor:
        controller.sites.executor.submit(release.wait)
        controls = simulate_passes(controller, range(350))
        status = controller.sites.get_statuses()["a"]
        release.set()
    assert all(controls)
    assert status.examples == 0 and status.size_bytes < 1e6


def test_threaded_training_within_its_deadline_gives_the_controls_of_inline_training():
    threaded, controls = create_controller(), []
    with ThreadPoolExecutor(1) as threaded.sites.executor:
        for time_s, pdu in (report for ue in range(12) for report in generate_pass_reports(ue)):
            controls.append(threaded.on_indication("a", pdu, time_s))
            threaded.sites.executor.submit(int).result()
    assert controls == simulate_passes(create_controller(), range(12))
