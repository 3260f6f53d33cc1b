version: 1
description: >
  After the tasks had failed over to TCP, a dead rail took its slot in the endpoint cache back after
  each probe, so the rail that had recovered was never tried.
tags: [rdma, regression]
modes: [sim]
duration: 9s
nodes: {a: {nics: 3}, b: {}}
engine: {transports/rdma/max_endpoints: 2}
workload:
  - {from: a, to: b, size: 4KiB, rate: 5/s}
faults:
  - {do: partition, node: a, nic: 0}
  - {do: partition, node: a, nic: 1}
  - {do: partition, node: a, nic: 2, for: 3s}
expect: {between: 8s..9s, bytes/tcp: 0, completed: 5}
