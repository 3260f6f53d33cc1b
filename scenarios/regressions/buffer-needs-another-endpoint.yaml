version: 1
description: >
  The endpoint cache has one entry, which is on a NIC that cannot register the buffer. That endpoint
  must be evicted.
tags: [rdma]
duration: 600ms
transports: [rdma]
nodes: {a: {nics: 2}, b: {nics: 2}}
engine: {transports/rdma/max_endpoints: 1}
workload:
  - {from: a, to: b, size: 4KiB, rate: 5/s}
faults:
  - {do: verbs_fail, node: a, nic: 0, call: reg_mr, at: 0}
expect: {failed: 0, completed: 3}
