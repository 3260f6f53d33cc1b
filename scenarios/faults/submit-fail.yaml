version: 1
description: RDMA refuses submissions, whole or in part. The refused tasks go by TCP, exactly once.
tags: [transport, failover]
duration: 200ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB, batch: 4, rate: 500/s}
faults:
  - {do: submit_fail, node: a, for: 50ms}
  - {do: submit_fail, node: a, partial: true, at: 100ms, for: 50ms}
expect:
  - {failed: 0, completed: 400}
  - {between: 0..50ms, bytes/rdma: 0}
  - {between: 100ms..150ms, bytes/rdma: ">= 400KiB", bytes/tcp: ">= 400KiB"}
  - {between: 150ms..200ms, bytes/tcp: 0}
