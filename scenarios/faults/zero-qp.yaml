version: 1
description: >
  The target cannot create a QP on one of its NICs. The other NIC carries all the traffic.
tags: [rdma]
duration: 300ms
nodes: {a: {nics: 2}, b: {nics: 2}}
transports: [rdma]
workload:
  - {from: a, to: b, size: 256KiB}
faults:
  - {do: zero_qp, node: b, nic: 0}
expect: {failed: 0, completed: 30, stall: "<= 5ms"}
