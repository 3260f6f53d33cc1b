version: 1
description: >
  RDMA's first install is refused, and its retry finds no NIC. That destroys the transport, which
  the worker's callback then reads. The lockstep build shows it, in lockstep.
tags: [transport]
duration: 200ms
nodes: {a: {nics: 0}, b: {}, c: {}}
workload:
  - {from: [a, c], to: b, size: 4KiB, rate: 50/s}
faults:
  - {do: install_fail, transport: rdma, for: 20ms}
