version: 1
description: >
  The target registers its buffer anew between two calls by name. The second learns that its snapshot
  is out of date only after its deadline, so it has timed out, and its address is not stale.
  The next call must find a new snapshot.
tags: [by-name]
modes: sim
duration: 100ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, by_name: true, size: 1, rate: 200/s, timeout: 12us, start: 10ms}
faults:
  - {do: reregister, node: b, at: 52ms}
expect: {between: 50ms..100ms, failed/stale: 0, failed/timeout: ">= 1", completed: ">= 7"}
