"""What `test_cluster.py` starts: a Ray head and two worker nodes, until its input is closed."""

import sys

from ray.cluster_utils import Cluster

cluster = Cluster()
try:
    for cores in 0, 1, 1:
        cluster.add_node(num_cpus=cores, object_store_memory=100_000_000, include_dashboard=False)
    print(cluster.address, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
