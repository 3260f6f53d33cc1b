version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3839
description: >
  An endpoint that was built with no QPs skipped its clean-up, and leaked. Here two peers connect to
  each other at once and neither gets a QP. TCP must carry the traffic, the empty endpoints must
  leak nothing (the asan build checks the heap), and RDMA must recover.
tags: [founding, rdma]
duration: 2s
nodes:
  peer: {count: 2}
workload:
  - {from: peer, to: peer, size: 16KiB}
faults:
  - {do: zero_qp, node: peer, for: 300ms}
expect:
  - {failed: 0, completed: 400, connects: "<= 80"}
  - {between: 0..300ms, bytes/rdma: 0, qps: 0}
  - {between: 1700ms..2s, bytes/tcp: 0}
