version: 1
source: https://github.com/ai-dynamo/nixl/pull/1114
description: >
  A peer freed its buffers and allocated new ones, reopening its segment returned the cached
  description, and data was corrupted. Here the buffers come back at the same addresses. A task on
  the old handle must fail as stale and touch nothing, and one new openSegment must be enough to
  recover.
tags: [founding, memory, restart]
duration: 300ms
nodes:
  initiator: {}
  target: {}
workload:
  - {from: initiator, to: target, op: mixed, size: 4KiB..64KiB, rate: 1000/s}
faults:
  - {do: reregister, node: target, at: 20ms..21ms, every: 30ms..31ms, times: 5}
  - {do: kill, node: target, at: 200ms..201ms, for: 100us}
expect:
  - {failed/stale: "> 0", failed/timeout: 0, completed: ">= 280"}
  # In a live run, a slow machine has more tasks in flight on each old handle, and for longer.
  - {modes: sim, failed/stale: ">= 6", failed: "<= 14"}
  - {modes: sim, between: 220ms..300ms, failed: 0, completed: 80}
