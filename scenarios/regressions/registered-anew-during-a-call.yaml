version: 1
description: >
  The target registers a buffer that its initiators have not looked up yet. While their writes wait
  for an outage to end, it registers the same address for another request. One initiator uses a
  named segment, and the other has a handle that predates the buffer.
tags: [by-name]
duration: 2s
nodes: {named: {}, plain: {}, decode: {register_after: 200ms}}
workload:
  - {from: named, to: decode, by_name: true, start: 400ms, rate: 1/s, expect: {failed/stale: 1, completed: 1}}
  - {from: plain, to: decode, start: 400ms, rate: 1/s, expect: {failed/stale: 1, completed: 1}}
faults:
  - {do: partition, node: decode, at: 300ms, for: 1s}
  - {do: reregister, node: decode, at: 800ms}
