version: 1
description: >
  One of four rails slows a hundredfold under full load. The other three can carry 50 MB in 400 ms,
  and nine tenths of that must get through, from the moment that it slows.
tags: [rdma, rails]
modes: [sim]
duration: 420ms
network: {bandwidth: 333Mbps}
nodes: {a: {nics: 4}, b: {nics: 4}}
workload:
  - {from: a, to: b, size: 256KiB, inflight: 8, rate: max}
faults:
  - {do: throttle, node: a, nic: 1, bandwidth: 3330Kbps, at: 20ms}
expect:
  - {failed: 0, bytes/tcp: 0}
  - {between: 20ms..420ms, bytes: ">= 45MB"}
