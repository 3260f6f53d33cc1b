version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/1485
description: A buffer's removal was not published, and peers went on writing to it.
tags: [memory]
duration: 100ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB, rate: 500/s}
faults:
  - {do: unregister, node: b, at: 51ms}
expect:
  - {failed/stale: "> 0", failed: "<= 4", unsent: "> 0"}
  # In a live run, the tasks submitted before 51 ms may still be in flight then.
  - {modes: sim, between: 0..51ms, failed: 0}
  - {modes: sim, between: 51ms..100ms, completed: 0, failed/stale: 1, failed/timeout: 0}
