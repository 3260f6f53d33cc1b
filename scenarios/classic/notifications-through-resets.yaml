version: 1
description: >
  Batches carry notifications while their connections are slow and keep being reset. Each
  notification must arrive at most once, and after its data.
tags: [tcp, network]
duration: 1s
transports: [tcp]
nodes: {a: {}, b: {}}
engine: {transfer_timeout: 2s}
workload:
  - {from: a, to: b, size: 4KiB..256KiB, batch: 4, rate: 50/s, notify: true}
faults:
  - {do: delay, delay: 1ms}
  - {do: conn_reset, node: a, at: 100ms, when: task_submitted, after: 0..5ms, every: 100ms}
