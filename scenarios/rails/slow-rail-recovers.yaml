version: 1
description: >
  A rail that was avoided for being slow is measured again. Two seconds after it recovers, a burst
  must move more than the 7.5 MB that three rails could carry.
tags: [rdma, rails]
modes: [sim]
duration: 3020ms
network: {bandwidth: 1Gbps}
nodes: {a: {nics: 4}, b: {nics: 4}}
workload:
  - {from: a, to: b, size: 16KiB, batch: 4, rate: 20/s, stop: 3s}
  - {from: a, to: b, size: 256KiB, inflight: 4, rate: max, start: 3s, expect: {bytes: ">= 9MB"}}
faults:
  - {do: throttle, node: a, nic: 2, bandwidth: 10Mbps, at: 100ms, for: 900ms}
expect: {failed: 0, bytes/tcp: 0}
