import pytest

from tests.command import run
from xapp.__main__ import main


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Runs `beam-xapp predict` on text or bytes, in a temporary working directory."""
    monkeypatch.chdir(tmp_path)

    def run_predict(content, *options):
        path = tmp_path / "reports.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return run(main, "predict", path, "--horizon-ms", 80, *options)

    return run_predict
