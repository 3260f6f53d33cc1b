version: 1
description: >
  The target registers its buffer again between two calls by name. The second call learns that its
  snapshot is out of date only after its deadline, so it must fail as timed out, and not as stale.
  The next call must get a new snapshot.
tags: [by-name]
modes: sim
duration: 100ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, by_name: true, size: 1, rate: 200/s, timeout: 12us, start: 10ms}
faults:
  - {do: reregister, node: b, at: 52ms}
expect: {between: 50ms..100ms, failed/stale: 0, failed/timeout: ">= 1", completed: ">= 7"}
