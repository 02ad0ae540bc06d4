"""Metrics of a running process, and the choice between the short and the full forms."""

import os
from collections import Counter

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.system.harness import send_http_request
from tests.waiting import wait_until

FULL = os.environ.get("FAULTS") == "full"
MIB = 1 << 20


def read_resident_bytes(popen):
    return psutil.Process(popen.pid).memory_info().rss


def count_open_sockets(popen):
    return len(psutil.Process(popen.pid).net_connections("all"))


def read_metrics(url):
    """An xApp's metrics by `name` and `name:label`, without prefix and `_total`; 0 if absent."""
    text = wait_until(lambda: send_http_request("GET", url + "/ric/v1/metrics")[1])
    found = Counter()
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            name = sample.name.removeprefix("beam_xapp_").removesuffix("_total")
            found[name] += int(sample.value)
            for label in sample.labels.values():
                found[f"{name}:{label}"] = int(sample.value)
    return found


def group_by_label(found, name):
    prefix = name + ":"
    return {key.removeprefix(prefix): n for key, n in found.items() if key.startswith(prefix) and n}
