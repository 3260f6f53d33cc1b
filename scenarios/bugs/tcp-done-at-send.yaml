version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/2850
description: >
  A TCP write was reported done once it was in the sender's socket. Here the target is frozen, so
  nothing can be applied. Later it unregisters its buffer, and the sender must get the error.
tags: [tcp]
duration: 500ms
nodes: {a: {}, b: {}}
transports: [tcp]
workload:
  - {from: a, to: b, size: 2400KB, inflight: 1, rate: 5/s}
  - {from: a, to: b, size: 4KiB, rate: 50/s}
faults:
  - {do: freeze, node: b, at: 100ms, for: 150ms}
  - {do: unregister, node: b, at: 390ms}
expect:
  - {between: 100ms..250ms, completed: 0, failed: 0}
  - {between: 390ms..500ms, completed: 0, failed/stale: ">= 1", failed/timeout: 0}
