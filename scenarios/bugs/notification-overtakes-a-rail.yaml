version: 1
source: https://github.com/ai-dynamo/nixl/issues/252
description: >
  A flush of one rail was taken for a fence across all, so a notification arrived before the other
  rail's data.
tags: [rdma, rails]
duration: 200ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, size: 256KiB, notify: true}
faults:
  - {do: hold, node: a, nic: 1, at: 40ms, for: 15ms}
  - {do: hold, node: a, nic: 0, at: 120ms, for: 15ms}
expect: {failed: 0, completed: 20, stall: ">= 5ms"}
