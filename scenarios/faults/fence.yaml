version: 1
description: >
  A target fences its peers under load, over each transport, and overwrites their slots at once.
  None of their writes lands afterwards, until they reopen the segment.
tags: [memory]
duration: 300ms
nodes: {a: {}, b: {}, no-nic: {nics: 0}}
workload:
  - {from: [a, no-nic], to: b, op: mixed, size: 16KiB..160KiB, rate: 200/s}
faults:
  - {do: fence, node: b, when: task_submitted, after: 0..30us, every: 20ms, times: 10}
expect:
  - {failed/fenced: "> 0", failed/timeout: 0}
  # In a live run, how many fences there are, and until when, depends on the machine's speed.
  - {modes: sim, failed/fenced: ">= 10"}
  - {modes: sim, between: 260ms..300ms, failed: 0, completed: 16}
