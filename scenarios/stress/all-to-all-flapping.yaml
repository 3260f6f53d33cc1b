version: 1
description: >
  64 nodes write to each other while some are killed, stop and lose ports.
tags: [stress]
modes: [sim]
# Two ticks follow the last restart, so that each pair can find its handle stale and then complete.
duration: 410ms
nodes:
  node: {count: 64}
workload:
  - {from: node, to: node, op: mixed, size: 1KiB..4KiB, inflight: 1, rate: 10/s}
faults:
  - {do: kill, node: any, at: 10ms, for: 5ms..50ms, every: 20ms..30ms, times: 6}
  - {do: stop, node: any, when: task_submitted, for: 5ms..50ms, every: 100ms, times: 2}
  - {do: port_down, node: any, at: 90ms, for: 20ms}
expect: {failed/timeout: 0, completed: ">= 18000"}
