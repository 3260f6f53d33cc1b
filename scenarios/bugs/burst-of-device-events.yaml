version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3236
description: >
  Only one async event was read per wake-up, so the rest of a burst waited. Here the events pile up
  while the node is frozen, and the last one reports a CQ overrun.
tags: [rdma]
duration: 200ms
nodes: {a: {}, b: {}}
transports: [rdma]
workload:
  # A batch comes due in the middle of the burst, and is submitted when the node resumes.
  - {from: a, to: b, size: 16KiB, start: 5ms}
faults:
  - {do: freeze, node: a, at: 52ms, for: 7ms}
  - {do: port_down, node: a, at: 53ms, for: 100us, every: 500us, times: 6}
  - {do: gid_change, node: a, at: 57ms}
  - {do: cq_overrun, node: a, at: 58ms}
expect:
  - {failed: 0, completed: 20, connects: "<= 3"}
  # The freeze itself is the only stall.
  - {between: 0..52ms, stall: "<= 1ms"}
  - {between: 59ms..200ms, stall: "<= 1ms"}
