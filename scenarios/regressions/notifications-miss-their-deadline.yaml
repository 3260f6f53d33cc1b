version: 1
description: >
  Over RDMA the first flow's tasks complete just in time and the second's just too late, so no task
  fails, but every notification does. Both flows must go over to TCP.
tags: [rdma, tcp, deadline, failover]
modes: [sim]
duration: 2s
network: {latency: 50us}
nodes: {a: {}, b: {}, c: {}}
workload:
  - {from: a, to: b, size: 1, inflight: 1, rate: 50/s, timeout: 2170us, notify: true}
  - {from: a, to: c, size: 1, inflight: 1, rate: 50/s, timeout: 1500us, notify: true}
faults:
  - {do: delay, delay: 1ms, only: rdma}
expect: {between: 1s..2s, completed: ">= 95"}
