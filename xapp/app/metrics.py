"""Prometheus metrics. The components keep plain counters, which are read only on a scrape."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from xapp.app.application import Application
from xapp.app.subscriptions import SUBSCRIPTION_STATES
from xapp.control.stats import Histogram

PREFIX = "beam_xapp_"

_SITE_GAUGES = {
    "examples": "Examples that the site model holds.",
    "weight": "The site model's mean share of recent forecasts.",
}


class MetricsCollector(Collector):
    def __init__(self, application: Application) -> None:
        self._application = application
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render_metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._collect_control_metrics()
        yield from self._collect_site_metrics()
        yield from self._collect_platform_metrics()

    def _collect_control_metrics(self) -> Iterator[Metric]:
        controller, dispatcher = self._application.controller, self._application.dispatcher
        stats = controller.stats
        yield _build_counter("reports", "Reports answered or dropped.", stats.reports)
        yield _build_counter("controls", "Controls sent in answer to a report.", stats.controls)
        yield _build_counter("timed_controls", "Controls sent by a timer.", stats.timed_controls)
        yield _build_labelled_counter(
            "beam_forecasts",
            "Beam reports by the rank that the previous forecast gave their strongest beam.",
            "rank",
            dict(zip(("1", "2", "3", "lower"), stats.beam_accuracy.rank_counts, strict=True)),
        )
        yield _build_labelled_counter(
            "dropped_reports",
            "Reports with no control.",
            "reason",
            stats.dropped,
            ("malformed", "stale", "overload"),
        )
        yield _build_labelled_counter(
            "control_outcomes",
            "Controls by the node's response.",
            "outcome",
            stats.outcomes,
            ("acknowledged", "failed", "unanswered"),
        )
        yield _build_labelled_counter(
            "control_failures", "Failed controls.", "cause", stats.failures
        )
        yield _build_labelled_counter(
            "soundings", "UE soundings in reports.", "fate", stats.soundings
        )
        yield _build_labelled_counter(
            "scans", "Soundings by the scan or fallback used.", "scan", stats.scans
        )
        yield _build_counter("restored_ues", "UEs resumed from checkpoints.", stats.restored_ues)
        yield _build_gauge("ues", "UEs being tracked.", controller.ue_count)
        yield _build_gauge("queued_reports", "Reports in the queues.", dispatcher.queued_count)
        yield _build_histogram("latency_seconds", "Report in to control out.", dispatcher.latency_s)
        yield _build_histogram(
            "loop_delay_seconds", "Sounding to applied control, on the node.", stats.loop_delay_s
        )
        yield _build_histogram(
            "forecast_error_degrees", "Forecast against next sounding.", stats.forecast_error_deg
        )
        yield _build_histogram(
            "strongest_path_error_degrees",
            "Forecast against the next sounding's strongest path.",
            stats.strongest_path_error_deg,
        )
        yield _build_counter(
            "forecaster_faults", "Faults of a user's forecaster.", stats.forecaster_faults
        )

    def _collect_site_metrics(self) -> Iterator[Metric]:
        statuses = self._application.controller.sites.get_statuses()
        for field, description in _SITE_GAUGES.items():
            family = GaugeMetricFamily(f"{PREFIX}site_{field}", description, labels=["node"])
            for node, status in statuses.items():
                family.add_metric([node], getattr(status, field))
            yield family
        yield _build_labelled_counter(
            "site_checkpoints", "Site models in SDL.", "event", self._application.site_store.events
        )

    def _collect_platform_metrics(self) -> Iterator[Metric]:
        application = self._application
        states = application.subscriptions.count_states()
        subscriptions = GaugeMetricFamily(
            PREFIX + "subscriptions", "Subscriptions by state.", labels=["state"]
        )
        for state in SUBSCRIPTION_STATES:
            subscriptions.add_metric([state], states[state])
        yield subscriptions
        yield _build_labelled_counter(
            "subscription_events",
            "Subscriptions created, failed, timed out and deleted.",
            "event",
            application.subscriptions.events,
            ("made", "failed", "silent", "deleted"),
        )
        yield _build_gauge(
            "nodes", "Nodes that this instance serves.", len(application.dispatcher.queues)
        )
        yield _build_gauge("shards", "Shards that are alive.", len(application.shards.live_shards))
        yield _build_gauge("policies", "Active A1 policies.", len(application.policy_table.active))
        yield _build_gauge(
            "redis_up",
            "1 if the last Redis request succeeded.",
            bool(application.sdl and application.sdl.is_available),
        )
        yield _build_labelled_counter(
            "policy_requests", "A1 requests.", "result", application.policies.requests
        )
        yield _build_labelled_counter(
            "checkpoints", "Track checkpoints.", "event", application.checkpoints.events
        )
        yield _build_labelled_counter(
            "service_failures",
            "Failed REST and SDL calls.",
            "service",
            application.service_failures,
        )
        yield _build_labelled_counter(
            "rmr_faults",
            "RMR messages and connections dropped.",
            "reason",
            application.router.faults + application.dispatcher.ignored_messages,
        )
        yield _build_labelled_counter(
            "http_faults", "HTTP requests refused.", "reason", application.http_faults
        )


def _build_counter(name: str, description: str, value: int) -> Metric:
    return CounterMetricFamily(PREFIX + name, description, value)


def _build_gauge(name: str, description: str, value: int) -> Metric:
    return GaugeMetricFamily(PREFIX + name, description, value)


def _build_labelled_counter(
    name: str,
    description: str,
    label: str,
    counts: Mapping[str, int],
    initial_labels: Iterable[str] = (),
) -> Metric:
    """`initial_labels` are exported from zero, so that `rate()` includes the first increment."""
    family = CounterMetricFamily(PREFIX + name, description, labels=[label])
    for value in sorted({*counts, *initial_labels}):
        family.add_metric([value], counts.get(value, 0))
    return family


def _build_histogram(name: str, description: str, histogram: Histogram) -> Metric:
    bounds = [*map(str, histogram.bounds), "+Inf"]
    buckets = list(zip(bounds, itertools.accumulate(histogram.counts), strict=True))
    return HistogramMetricFamily(PREFIX + name, description, buckets, histogram.total)
