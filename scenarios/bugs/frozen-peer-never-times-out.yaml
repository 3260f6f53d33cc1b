version: 1
source: https://github.com/ai-dynamo/nixl/issues/2047
description: A TCP transfer to a frozen peer stayed in progress for ever.
tags: [tcp, deadline]
duration: 1s
nodes: {a: {}, b: {}}
transports: [tcp]
engine: {transfer_timeout: 100ms}
workload:
  - {from: a, to: b, size: 1MiB, inflight: 1, rate: 5/s}
faults:
  - {do: freeze, node: b, at: 200ms, when: task_submitted, for: 180ms}
  - {do: freeze, node: b, at: 600ms, when: task_submitted, after: 0..30us, for: 180ms}
expect:
  # The batch after one that has timed out is due 200 ms after it, and completes at once.
  - {failed/timeout: "> 0", failed: "<= 2", stall: "<= 201ms"}
  # In a live run, the second write may be over before its peer is frozen.
  - {modes: sim, failed: 2, failed/timeout: 2, completed: 3}
