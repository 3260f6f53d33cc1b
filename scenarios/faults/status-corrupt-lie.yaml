version: 1
description: >
  RDMA reports a write as completed that was never sent. No engine can detect that without
  checksums, so this tests the integrity checker.
tags: [transport, checker]
duration: 500ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB}
faults:
  - {do: wc_error, node: a, at: 20ms, for: 450ms}
  - {do: status_corrupt, node: a, as: completed, limit: 1}
violations: [integrity]
