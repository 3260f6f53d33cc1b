version: 1
description: >
  The driver refuses to deregister memory while a target unregisters its buffer, and later while it
  shuts down. Neither call succeeds before the memory regions are gone.
tags: [rdma, memory]
duration: 1s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB, rate: 200/s}
faults:
  - {do: verbs_fail, node: b, call: dereg_mr, errno: EBUSY, at: 50ms, for: 150ms}
  - {do: reregister, node: b, at: 100ms}
  - {do: verbs_fail, node: b, call: dereg_mr, errno: EIO, at: 450ms, for: 150ms}
  - {do: stop, node: b, at: 500ms, for: 20ms}
expect:
  - {between: 110ms..195ms, submitted: 0}
  - {between: 850ms..1s, failed: 0, completed: ">= 25"}
