version: 1
description: >
  Submissions wait in the transport, first briefly and then past their deadline. The late ones time
  out, and never land afterwards.
tags: [transport]
duration: 500ms
nodes: {a: {}, b: {}}
engine: {transfer_timeout: 50ms}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..64KiB}
faults:
  - {do: submit_delay, node: a, delay: 1ms..5ms, for: 100ms}
  - {do: submit_delay, node: a, delay: 80ms, at: 200ms, limit: 3}
expect:
  - {failed/timeout: 3, completed: 47}
  - {between: 0..100ms, stall: ">= 1ms", failed: 0}
