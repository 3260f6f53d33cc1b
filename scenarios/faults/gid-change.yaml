version: 1
description: NICs change their GIDs under load. New QPs are created for the new GIDs.
tags: [rdma]
duration: 300ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..160KiB, rate: 200/s}
faults:
  - {do: gid_change, node: any, when: task_submitted, after: 0..20us, every: 20ms, times: 10}
expect: {failed: 0, completed: 60, bytes/tcp: 0, stall: "<= 5ms"}
