version: 1
description: A flow that asks for TCP gets it, and fails over to RDMA when TCP refuses its tasks.
tags: [transport, scheduling]
duration: 400ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB, hint: tcp}
faults:
  - {do: submit_fail, node: a, transport: tcp, at: 200ms}
expect:
  - {failed: 0}
  - {between: 0..200ms, bytes/tcp: 320KiB}
  - {between: 200ms..400ms, bytes/rdma: 320KiB}
