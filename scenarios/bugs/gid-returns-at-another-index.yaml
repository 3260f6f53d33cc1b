version: 1
source: https://github.com/NVIDIA/nccl/issues/2157
description: A RoCE port came back with its GID at another index, and the old index was still used.
tags: [rdma]
duration: 200ms
nodes: {a: {}, b: {}}
transports: [rdma]
workload:
  - {from: a, to: b, size: 16KiB}
faults:
  - {do: port_down, node: a, at: 52ms, for: 20ms}
  - {do: gid_change, node: a, same_address: true, at: 60ms}
expect: {failed: 0, completed: 20, stall: "<= 15ms"}
