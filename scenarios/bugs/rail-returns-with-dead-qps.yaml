version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3596
description: >
  A port came back after its QPs had failed, and the rail was used again with them. Here it must be
  rebuilt, and a burst must then get more than the other rail's 2.5 MB.
tags: [rdma, rails]
duration: 820ms
network: {bandwidth: 1Gbps}
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, size: 4KiB, batch: 2, stop: 800ms}
  - {from: a, to: b, size: 128KiB, rate: max, start: 800ms, expect: {bytes: ">= 4.5MB"}}
faults:
  - {do: port_down, node: a, nic: 1, at: 50ms, when: task_submitted, for: 700ms}
expect: {failed: 0, bytes/tcp: 0, stall: "<= 5ms"}
