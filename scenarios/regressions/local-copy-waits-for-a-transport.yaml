version: 1
description: >
  An engine's only transport comes up late. A copy within the engine waits for it, as a task for a
  peer does.
tags: [rdma]
modes: [sim]
transports: [rdma]
nodes: {a: {}}
workload:
  - {from: a, to: a, size: 4KiB, rate: 10/s}
faults:
  - {do: install_fail, node: a, for: 50ms}
expect: {failed: 0, completed: ">= 5"}
