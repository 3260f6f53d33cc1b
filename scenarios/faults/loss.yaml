version: 1
description: Packets are lost on both networks. The RDMA device and TCP retransmit them.
tags: [network]
duration: 400ms
nodes: {a: {}, b: {}, no-nic: {nics: 0}}
workload:
  - {from: [a, no-nic], to: b, op: mixed, size: 16KiB..64KiB, notify: true}
faults:
  - {do: loss, chance: 2%}
expect: {failed: 0, completed: ">= 60"}
