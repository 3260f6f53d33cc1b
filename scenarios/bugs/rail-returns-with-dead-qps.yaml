version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3596
description: >
  A port came back after its QPs had failed, and the rail was used again with those QPs. Here the
  rail must be rebuilt, and a burst must then move more than the 2.5 MB that the other rail can
  carry.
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
