version: 1
description: >
  RDMA reports as completed a write that never left. No engine can see through that without
  checksums, so this proves the integrity checker.
tags: [transport, checker]
duration: 500ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB}
faults:
  - {do: wc_error, node: a, at: 20ms, for: 450ms}
  - {do: status_corrupt, node: a, as: completed, limit: 1}
violations: [integrity]
