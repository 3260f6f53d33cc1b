version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/2878
description: A target's GID changed under traffic, and its peers were never told.
tags: [rdma]
duration: 200ms
nodes: {a: {count: 2}, b: {}}
transports: [rdma]
workload:
  - {from: a, to: b, size: 64KiB}
faults:
  - {do: gid_change, node: b, at: 50ms, when: task_submitted, after: 0..10us}
expect: {failed: 0, completed: 40, connects: 4, stall: "<= 5ms"}
