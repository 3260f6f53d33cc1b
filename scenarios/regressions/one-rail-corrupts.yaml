version: 1
description: >
  Three of four NICs corrupt all that they send. With checksums, each task must find the fourth.
tags: [rdma]
duration: 50ms
transports: [rdma]
nodes: {a: {nics: 4}, b: {nics: 4}}
engine: {verify_checksums: true}
workload:
  - {from: a, to: b, size: 256KiB}
faults:
  - {do: bit_flip, node: a, nic: 0}
  - {do: bit_flip, node: a, nic: 1}
  - {do: bit_flip, node: a, nic: 2}
expect: {failed: 0, completed: 5}
