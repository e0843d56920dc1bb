"""A Ray cluster of several nodes on this machine, on loopback alone."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from sim.engine.ray_start import private_home, set_switches

# A dead node is noticed within seconds, in place of half a minute.
_WATCHFUL = {"health_check_period_ms": 1000, "health_check_failure_threshold": 4}


@contextmanager
def two_nodes():
    """Yield the cluster, and its worker node. This process is not connected to it."""
    set_switches(own_ray=True)
    from ray._private import ray_constants
    from ray.cluster_utils import Cluster

    assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before it could be bound to loopback"
    scratch = tempfile.TemporaryDirectory(prefix="ts-", dir="/tmp", ignore_cleanup_errors=True)
    with scratch as home, private_home(Path(home)), patch.dict(os.environ, RAY_TMPDIR=home):
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
        cluster = Cluster()
        try:
            cluster.add_node(**node, include_dashboard=False, _system_config=_WATCHFUL)
            yield cluster, cluster.add_node(**node)
        finally:
            cluster.shutdown()
