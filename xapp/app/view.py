"""The read-only JSON view of a running xApp."""

from typing import Any

from xapp.app.application import Application


def build_view(application: Application) -> dict[str, Any]:
    stats, node_views = application.controller.stats, application.controller.get_view()
    subscriptions = application.subscriptions.get_view()
    sites = application.controller.sites.get_statuses()
    statuses = (
        application.registration.status,
        application.route_status,
        application.discovery.outage,
        application.discovery.status,
        *([application.sdl.outage] if application.sdl else []),
    )
    return {
        "instance": application.settings.instance,
        "ready": application.is_ready,
        "registered": application.registration.is_registered,
        "routed": application.router.has_table,
        "waiting": [
            *(status.message for status in statuses if status.message),
            *application.scope_checker.warnings,
        ],
        "shards": application.shards.live_shards,
        "policies": {
            policy_id: policy.model_dump(exclude_defaults=True)
            for policy_id, policy in application.policy_table.active.items()
        },
        "reports": stats.reports,
        "controls": stats.controls,
        "dropped": stats.dropped,
        "nodes": {
            node: {
                "subscription": subscriptions.get(node),
                "tracks": [],
                "site": sites[node]._asdict() if node in sites else None,
                **node_views.get(node, {}),
            }
            for node in sorted(application.dispatcher.queues)
        },
    }
