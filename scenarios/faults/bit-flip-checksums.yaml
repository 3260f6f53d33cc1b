version: 1
description: >
  With checksums on, corrupted payloads and a transport that reports a false success are both
  detected, and the tasks are sent again.
tags: [rdma]
duration: 500ms
nodes: {a: {}, b: {}}
engine: {verify_checksums: true}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..128KiB, rate: 200/s, notify: true}
faults:
  - {do: bit_flip, node: a, chance: 0.3, for: 200ms}
  - {do: status_corrupt, node: a, as: completed, at: 200ms}
  - {do: wc_error, node: a, at: 200ms, for: 250ms}
expect: {failed: 0, completed: 100}
