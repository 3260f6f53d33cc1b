version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/84
description: >
  Posts were limited per QP, although many QPs shared one CQ, which overran when polling paused.
  UCX's issue 8222 is similar. Here an overrun would show as an extra connection.
tags: [rdma]
duration: 100ms
nodes:
  a: {device: {max_cqe: 16}}
  peer: {count: 8}
workload:
  - {from: a, to: peer, size: 1KiB, batch: 16}
faults:
  - {do: freeze, node: a, at: 20ms, when: task_submitted, after: 0..20us, for: 5ms, every: 20ms, times: 3}
expect: {failed: 0, completed: 1280, connects: 8, bytes/tcp: 0}
