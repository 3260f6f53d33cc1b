version: 1
description: >
  TCP goes through bounce buffers while streams are reset, the target is frozen past the deadline,
  and both ends are killed.
tags: [gpu, tcp, restart]
duration: 600ms
transports: [tcp]
engine: {transfer_timeout: 100ms}
nodes: {a: {nics: 0}, b: {nics: 0}}
workload:
  - {from: a, to: b, memory: cuda, op: mixed, size: 1..1MiB, batch: 2, rate: 50/s, notify: true}
faults:
  - {do: conn_reset, node: any, when: task_submitted, at: 20ms, every: 80ms}
  - {do: freeze, node: b, when: task_submitted, at: 100ms, for: 150ms}
  - {do: kill, node: b, when: task_submitted, at: 350ms, for: 20ms}
  - {do: kill, node: a, when: task_submitted, at: 450ms, for: 20ms}
