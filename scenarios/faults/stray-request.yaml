version: 1
description: >
  A task addresses memory past the end of its target's buffer, which the target has not registered
  for peers. It fails, and the others go on. The lookup that it causes does not make a stale handle
  valid again.
tags: [application]
duration: 100ms
nodes: {a: {}, b: {}}
workload:
  - {from: [a, b], to: [a, b], op: mixed, size: 4KiB}
faults:
  - {do: stray_request, at: 15ms}
  - {do: reregister, node: b, at: 52ms}
  - {do: stray_request, node: a, at: 55ms}
expect:
  - {failed: ">= 3", failed/timeout: 0}
  # In a live run, how many tasks a fault catches depends on the machine's speed.
  - {modes: sim, between: 0..50ms, failed: 2, completed: 8}
  - {modes: sim, between: 50ms..100ms, failed: 2, failed/stale: 1}
