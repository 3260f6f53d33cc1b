version: 1
description: >
  One bit is damaged past the device's own checks. No engine can see that without checksums, so
  this proves the integrity checker.
tags: [rdma, checker]
duration: 100ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: mixed, size: 1..128KiB}
faults:
  - {do: bit_flip, node: a, at: 20ms, limit: 1}
violations: [integrity]
