version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/2246
description: >
  The metadata store restarted empty. Nobody published again, so a node that joined afterwards
  could find none of those that were running.
tags: [store, restart]
duration: 800ms
store: true
nodes: {a: {}, b: {}, joins: {start: 320ms}}
workload:
  - {from: a, to: b, expect: {failed: 0, completed: 80}}
  - {from: joins, to: [a, b], expect: {failed: 0, completed: ">= 40"}}
faults:
  - {do: store_down, wipe: true, at: 200ms, for: 100ms}
