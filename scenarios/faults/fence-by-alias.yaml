version: 1
description: >
  A target fences its peer by an alias of the peer's host, first while the peer runs, and then while
  it is frozen with writes held in the network. No write of the peer's lands afterwards.
tags: [memory]
duration: 600ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB, rate: 200/s}
faults:
  - {do: fence, node: b, alias: true, at: 50ms}
  - {do: hold, node: a, only: rdma, at: 200ms, for: 100ms}
  - {do: freeze, node: a, at: 210ms, for: 150ms}
  - {do: fence, node: b, alias: true, at: 230ms, every: 20ms, times: 2}
expect:
  - {failed/fenced: ">= 2", failed/timeout: 0}
  - {between: 500ms..600ms, failed: 0, completed: ">= 15"}
