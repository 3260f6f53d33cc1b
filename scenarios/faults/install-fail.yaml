version: 1
description: >
  RDMA cannot be installed at first. TCP carries the traffic meanwhile, and RDMA comes up with no
  restart.
tags: [transport]
duration: 3s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB, rate: 50/s}
faults:
  - {do: install_fail, node: a, transport: rdma, for: 300ms}
expect:
  - {failed: 0, completed: 150}
  - {between: 0..300ms, bytes/rdma: 0}
  - {between: 2500ms..3s, bytes/tcp: 0}
