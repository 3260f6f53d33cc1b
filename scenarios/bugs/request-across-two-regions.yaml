version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3198
description: >
  A buffer was too large for one memory region, and a work request crossed the boundary between two.
  Here the two ends have their boundaries at different offsets.
tags: [rdma, memory]
duration: 100ms
nodes:
  a: {nics: 2, device: {max_mr_size: 40KiB}}
  b: {nics: 2, device: {max_mr_size: 24KiB}}
transports: rdma
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..256KiB, batch: 2}
expect: {failed: 0, completed: 20, connects: 2}
