version: 1
description: >
  First one rail is lost, then all RDMA, then everything for longer than the deadline. Only the last
  may cost tasks, and they end on time.
tags: [network]
duration: 2500ms
nodes: {a: {nics: 2}, b: {nics: 2}}
engine: {transfer_timeout: 200ms}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..96KiB, rate: 50/s, notify: true}
faults:
  - {do: partition, node: b, nic: 0, at: 100ms, for: 200ms}
  - {do: partition, node: a, only: rdma, one_way: true, at: 400ms, for: 300ms}
  - {do: partition, node: b, at: 1s, for: 400ms}
expect:
  - {between: 0..1s, failed: 0, bytes/tcp: "> 0"}
  - {between: 1s..1400ms, completed: 0, failed/timeout: ">= 4"}
  - {between: 2s..2500ms, failed: 0, completed: 25}
