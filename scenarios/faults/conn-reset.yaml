version: 1
description: >
  Control and data streams are reset under load. Slices are sent again, and no notification arrives
  twice.
tags: [network]
duration: 300ms
nodes: {a: {}, b: {}, no-nic: {nics: 0}}
workload:
  - {from: [a, no-nic], to: b, op: mixed, size: 16KiB..128KiB, rate: 200/s, notify: true}
faults:
  - {do: conn_reset, node: b, when: task_submitted, after: 0..30us, every: 20ms, times: 10}
  - {do: conn_reset, node: b, only: control, when: notification_sent, after: 0..10us, every: 30ms, times: 8}
expect: {failed: 0, completed: 120}
