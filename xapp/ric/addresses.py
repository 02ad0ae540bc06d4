"""The default addresses of the xApp and the local RIC."""

LOOPBACK = "127.0.0.1"

RIC_HTTP_PORT = 18080
"""The local RIC serves appmgr, e2mgr, submgr and the A1 mediator on this one port."""
RIC_RMR_PORT = 14560
RIC_E2_PORT = 16422

XAPP_HTTP_PORT = 18090
XAPP_RMR_PORT = 4560
XAPP_ROUTE_PORT = 4561
