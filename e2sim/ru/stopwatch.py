"""Wall time by processing layer."""

from time import perf_counter

LAYERS = ("scene", "music", "fallback", "steering", "link")


class Stopwatch:
    def __init__(self) -> None:
        self.elapsed_s = dict.fromkeys(LAYERS, 0.0)
        self._since_s = 0.0

    def restart(self) -> None:
        self._since_s = perf_counter()

    def record_lap(self, layer: str) -> None:
        """Add the time since the last lap or restart to `layer`."""
        now_s = perf_counter()
        self.elapsed_s[layer] += now_s - self._since_s
        self._since_s = now_s
