"""The local RIC: e2term, e2mgr, submgr, appmgr, rtmgr and the A1 mediator."""
