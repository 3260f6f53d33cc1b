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
  - {between: 0..51ms, failed: 0}
  - {between: 51ms..100ms, completed: 0, failed/stale: 1, failed/timeout: 0}
