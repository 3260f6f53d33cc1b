version: 1
description: >
  One bit of each payload is flipped, and the device does not detect it. No engine can see that
  without checksums, so this tests the integrity checker.
tags: [rdma, checker]
duration: 100ms
nodes: {a: {}, b: {}}
transports: [rdma]
workload:
  - {from: a, to: b, op: mixed, size: 1..128KiB}
faults:
  - {do: bit_flip, node: a, at: 20ms}
violations: [integrity]
