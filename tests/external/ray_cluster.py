"""A head and two workers, each in its own folder, on Ray's own test cluster.

`ray start --address` will not run with the settings that keep Ray on loopback.
"""

import os
import sys
import time
from pathlib import Path

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    base, memory = Path.cwd(), {"object_store_memory": 80_000_000, "node_ip_address": "127.0.0.1"}
    cluster = Cluster()
    cluster.add_node(
        num_cpus=0, include_dashboard=False, gcs_server_port=int(sys.argv[1]), **memory
    )
    for name in ("one", "two"):
        (base / name).mkdir()
        os.chdir(base / name)
        os.environ |= {"BAKEOFF_MACHINE": name, "BAKEOFF_LOCK_DIR": str(base / name / "locks")}
        cluster.add_node(num_cpus=1, resources={"bakeoff": 1}, **memory)
    print("The cluster is up.", flush=True)
    time.sleep(600)
