version: 1
description: >
  RDMA completes each write just as its deadline passes, so the transport sees no failure, and the
  task times out while its checksums are compared. The flow must go over to TCP.
tags: [rdma, tcp, deadline, failover]
modes: [sim]
duration: 8s
engine: {verify_checksums: true}
nodes: {a: {}, b: {nics: 2}}
workload:
  - {from: a, to: b, size: 1, inflight: 1, rate: 5/s, timeout: 2ms}
faults:
  - {do: delay, delay: 1ms, only: rdma}
expect: {completed: ">= 30"}
