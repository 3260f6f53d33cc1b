version: 1
description: >
  A target is killed and restarts, and later replaces its buffer. Each time, reopening its segment
  must be enough for tasks to complete.
tags: [tcp, restart]
duration: 1s
transports: [tcp]
nodes: {a: {}, b: {}}
engine: {transfer_timeout: 2s}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..64KiB, rate: 50/s}
faults:
  - {do: kill, node: b, at: 310ms, for: 50ms}
  - {do: reregister, node: b, at: 710ms}
