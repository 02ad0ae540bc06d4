"""The poll periods, timeouts and back-offs of the xApp's life cycle."""

from typing import NamedTuple, Self


class Timers(NamedTuple):
    """All in seconds. The defaults fit the timers of the release M services."""

    first_retry_s: float = 0.125
    max_retry_s: float = 2.0

    node_poll_s: float = 0.5
    node_search_poll_s: float = 0.125
    """Replaces `node_poll_s` while there is no node to serve."""
    node_recheck_s: float = 10.0
    """How often to read the RAN functions of an unsupported node again."""

    registration_check_s: float = 2.0
    restoration_timeout_s: float = 30.0
    """A restarted appmgr restores xApps after 5 s, plus 20 s for each unreachable one."""
    route_table_timeout_s: float = 15.0
    """After a registration. rtmgr repeats a failed connection attempt once, after 10 s."""
    route_check_s: float = 3.0
    first_refresh_backoff_s: float = 2.0
    max_refresh_backoff_s: float = 32.0
    """Between registrations whose purpose is to make rtmgr push its table."""
    first_unreachable_backoff_s: float = 60.0
    max_unreachable_backoff_s: float = 240.0
    """Between registrations after which no table arrived."""
    name_conflict_timeout_s: float = 5.0
    """Lets the previous pod of a rolling update exit."""

    rtmgr_timeout_s: float = 2.0
    """How long submgr waits for rtmgr."""
    rtmgr_block_s: float = 10.0
    """How long an unreachable xApp blocks rtmgr, at each route creation."""
    slow_notification_s: float = 3.0
    notification_timeout_s: float = 35.0
    """A submgr without routes reports a failure after 28 s."""
    unclaimed_notification_s: float = 15.0
    min_silence_s: float = 2.0
    max_silence_s: float = 16.0
    reconciliation_period_s: float = 5.0
    deletion_timeout_s: float = 6.0
    """From submgr's 204 to the removal of the route. submgr waits twice 2 s for the node."""
    table_quiet_s: float = 1.0
    """After this long without a push, rtmgr is assumed to have no table left to deliver."""
    max_replacement_delay_s: float = 10.0

    policy_audit_period_s: float = 2.0
    policy_start_timeout_s: float = 15.0

    site_save_period_s: float = 30.0

    shutdown_timeout_s: float = 20.0
    """For the deletion of subscriptions. A pod's default grace period is 30 s."""

    def scale(self, factor: float) -> Self:
        return type(self)(*(factor * duration_s for duration_s in self))
