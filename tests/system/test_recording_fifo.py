import os

import pytest

from tests.system.harness import LocalDeployment


@pytest.mark.slow
def test_xapp_serves_and_obeys_sigterm_while_its_fifo_has_no_reader(tmp_path):
    os.mkfifo(fifo := tmp_path / "run.pcap")
    with LocalDeployment(tmp_path) as deployment:
        xapp = deployment.start_xapp("--record", fifo)
        xapp.wait_until(xapp.get_view)
        xapp.stop()
        assert not xapp.running
        assert "had no reader" in xapp.log
