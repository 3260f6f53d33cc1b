version: 1
source: https://github.com/ai-dynamo/nixl/issues/2027
description: >
  A peer restarted under the same name, and a handle from before the restart was accepted as valid
  and crashed its user.
tags: [restart]
duration: 100ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB}
faults:
  - {do: kill, node: b, at: 42ms, for: 1ms}
expect:
  - {failed/stale: "> 0", failed/timeout: 0}
  # In a live run, how many tasks a fault catches depends on the machine's speed.
  - {modes: sim, failed: 1, failed/stale: 1, completed: 9}
