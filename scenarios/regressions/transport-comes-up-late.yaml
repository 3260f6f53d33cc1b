version: 1
description: >
  Tasks are submitted while the target has only TCP, which is partitioned. They must use RDMA as
  soon as the target has it.
tags: [failover]
duration: 1500ms
nodes: {a: {}, b: {}}
engine: {transfer_timeout: 1300ms}
workload:
  - {from: a, to: b, size: 16KiB, rate: 20/s}
faults:
  - {do: install_fail, node: b, transport: rdma, for: 400ms}
  - {do: partition, only: tcp}
expect: {failed: 0, bytes/tcp: 0, stall: "<= 1s"}
