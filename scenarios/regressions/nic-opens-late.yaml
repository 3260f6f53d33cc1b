version: 1
description: >
  A NIC cannot be opened when its node starts. It is needed later, when the other NIC is
  partitioned.
tags: [rdma]
duration: 400ms
nodes: {a: {nics: 2}, b: {nics: 2}}
transports: [rdma]
workload:
  - {from: a, to: b, size: 16KiB}
faults:
  - {do: verbs_fail, call: open_device, nic: 1, for: 10ms}
  - {do: partition, node: a, nic: 0, at: 200ms}
expect: {failed: 0, stall: "<= 50ms"}
