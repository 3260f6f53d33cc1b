version: 1
description: >
  The endpoint cache has one entry, which is on a NIC that corrupts what it sends. With checksums, a
  task must wait for another rail, and not spend all its attempts on that one.
tags: [rdma]
duration: 100ms
transports: [rdma]
nodes: {a: {nics: 2}, b: {}}
engine: {transports/rdma/max_endpoints: 1, verify_checksums: true}
workload:
  - {from: a, to: b, size: 4KiB, rate: 50/s}
faults:
  - {do: bit_flip, node: a, nic: 0}
expect: {failed: 0, completed: 5}
