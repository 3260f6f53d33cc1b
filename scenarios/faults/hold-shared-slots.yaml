version: 1
description: >
  One sender's writes are held in the network, and complete by another path. A second sender then
  uses the same slots. When the first writes are released, none may land on the second sender's
  bytes.
tags: [network]
duration: 1100ms
nodes: {a: {}, b: {}, c: {}}
workload:
  - {from: [a, c], to: b, size: 16KiB, rate: 50/s..200/s, share_slots: true}
faults:
  - {do: hold, node: a, only: rdma, at: 100ms, for: 700ms..705ms}
expect: {failed: 0, bytes/tcp: "> 0"}
