version: 1
description: Nodes shut down with work in flight, one of them while it is frozen, and leak nothing.
tags: [restart]
duration: 300ms
nodes:
  peer: {count: 2}
workload:
  - {from: peer, to: peer, op: mixed, size: 16KiB..64KiB, batch: 2, rate: 300/s, notify: true}
faults:
  - {do: stop, node: any, when: task_submitted, after: 0..30us, for: 5ms, every: 25ms, times: 5}
  - {do: freeze, node: peer-0, at: 170ms, for: 20ms}
  - {do: stop, node: peer-0, at: 175ms, for: 5ms}
expect:
  - {failed/timeout: 0}
  # In a live run, the events that trigger the faults come later on a slow machine.
  - {modes: sim, between: 250ms..300ms, failed: 0, completed: ">= 56"}
