version: 1
description: >
  Over a slow TCP path, reads meet their deadline and writes, which first read the target's clock, do
  not. The reads that complete must not keep the writes there.
tags: [rdma, tcp, deadline, failover]
modes: [sim]
duration: 8s
transports: [tcp, rdma]
engine: {verify_checksums: true}
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: read, size: 1, inflight: 1, rate: 2/s, timeout: 4ms}
  - {from: a, to: b, size: 1, inflight: 1, rate: 2/s, timeout: 4ms, expect: {completed: ">= 9"}}
faults:
  - {do: delay, delay: 1ms, only: tcp}
