version: 1
description: >
  Each new session tries the pairs of NICs that cannot reach, and is reset while the target still
  waits for ARP. The target must not keep a QP and a worker for every one of those tries.
tags: [rdma, rails]
modes: [sim]
duration: 500ms
hardware: roce-rails
engine: {transports/rdma/qps_per_rail: 3}
nodes: {a: {nics: 2}, b: {}}
workload:
  - {from: a, to: b, size: 1, inflight: 1, rate: 60/s}
faults:
  - {do: conn_reset, node: a, when: task_submitted, every: 2.5us..12.5us, times: 20}
expect: {failed: 0}
