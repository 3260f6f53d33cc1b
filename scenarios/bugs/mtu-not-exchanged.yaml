version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3868
description: Two ends with different MTUs each used their own.
tags: [rdma]
duration: 100ms
nodes:
  a: {device: {mtu: 4096}}
  b: {device: {mtu: 1024}}
transports: [rdma]
workload:
  - {from: [a, b], to: [a, b], op: mixed, size: 2KiB..64KiB}
expect: {failed: 0, completed: 20, connects: 2}
