version: 1
description: >
  A frozen target cannot apply TCP writes, so they time out at their deadline, while its NIC goes on
  serving RDMA. A frozen initiator resumes where it stopped.
tags: [rdma, tcp]
duration: 800ms
nodes:
  a: {}
  b: {}
  no-nic: {nics: 0}
engine: {transfer_timeout: 100ms}
workload:
  # In a live run, the software device is frozen with its node.
  - {from: a, to: b, size: 16KiB, expect: {modes: sim, between: 100ms..400ms, completed: 30}}
  - {from: no-nic, to: b, size: 16KiB, expect: {between: 100ms..400ms, completed: 0, failed/timeout: ">= 8"}}
faults:
  - {do: freeze, node: b, at: 100ms, for: 300ms}
  - {do: freeze, node: a, at: 450ms, when: task_submitted, for: 220ms}
expect: {between: 700ms..800ms, failed: 0, completed: 20}
