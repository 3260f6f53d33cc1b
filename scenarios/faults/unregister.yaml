version: 1
description: >
  A target unregisters its buffers under load, over each transport, and registers them again later.
  In between no handle shows them, and nothing touches them.
tags: [memory]
duration: 300ms
nodes: {a: {}, b: {}, no-nic: {nics: 0}}
workload:
  - {from: [a, no-nic], to: b, op: mixed, size: 16KiB..128KiB, rate: 200/s}
faults:
  - {do: unregister, node: b, at: 50ms, when: task_submitted, after: 0..30us, for: 100ms}
expect:
  - {failed/stale: ">= 2", failed/timeout: 0}
  - {between: 60ms..150ms, submitted: 0, unsent: "> 0"}
  - {between: 220ms..300ms, failed: 0, completed: 32}
