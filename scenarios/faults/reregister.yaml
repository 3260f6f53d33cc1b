version: 1
description: >
  Both ends unregister their buffers with reads and writes in flight, over each transport. Nothing
  touches the memory once unregistering has returned.
tags: [memory]
duration: 200ms
nodes:
  a: {}
  b: {}
  no-nic: {nics: 0}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..160KiB, rate: 400/s}
  - {from: no-nic, to: b, op: mixed, size: 16KiB..160KiB, rate: 400/s}
faults:
  - {do: reregister, node: any, when: task_submitted, after: 0..30us, every: 5ms..10ms, times: 14}
expect:
  - {failed/timeout: 0}
  # In a live run, the events that trigger the faults come later on a slow machine.
  - {modes: sim, between: 180ms..200ms, failed: 0, completed: 16}
