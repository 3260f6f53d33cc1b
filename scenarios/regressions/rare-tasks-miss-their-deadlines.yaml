version: 1
description: >
  The tasks prefer TCP, which is too slow for them, and are further apart than any backoff. They must
  go over to RDMA all the same, and return once TCP has recovered.
tags: [rdma, tcp, deadline, failover]
modes: [sim]
duration: 240s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 4KiB, inflight: 1, rate: 0.2/s, timeout: 1ms, hint: tcp}
faults:
  - {do: delay, delay: 10ms, only: tcp, for: 100s}
expect:
  - {between: 0..100s, completed: ">= 13"}
  - {between: 200s..240s, failed: 0, bytes/rdma: 0}
