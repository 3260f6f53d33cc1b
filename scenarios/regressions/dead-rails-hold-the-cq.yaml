version: 1
description: >
  The probes of dead rails, each waiting a second for an answer, held all the CQ credits, and the
  working rail carried almost nothing.
tags: [rdma, regression]
modes: [sim]
duration: 4s
nodes: {a: {}, b: {nics: 3}}
transports: [rdma]
engine: {transports/rdma/cq_size: 1}
workload:
  - {from: a, to: b, size: 4KiB, rate: 20/s}
faults:
  - {do: partition, node: b, nic: 0, at: 100ms}
  - {do: partition, node: b, nic: 2, at: 100ms}
expect: {between: 2s..4s, completed: 40, stall: "<= 1ms"}
