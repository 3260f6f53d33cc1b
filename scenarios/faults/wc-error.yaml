version: 1
description: Work requests fail, and their QPs go to the error state. Each slice is retried.
tags: [rdma]
duration: 400ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, op: mixed, size: 32KiB..160KiB, batch: 2, rate: 200/s}
faults:
  - {do: wc_error, node: a, chance: 0.2, for: 200ms}
  # Any later, the rails might be in a backoff that outlasts the run.
  - {do: wc_error, node: a, status: loc_len_err, limit: 2}
expect: {failed: 0, completed: 160, stall: "<= 5ms"}
