version: 1
source: https://github.com/sgl-project/sglang/issues/35049
description: >
  A target gave up on a slow write and reused the pages, and then the write arrived. Here it calls
  fencePeer first, and the held packets must land nowhere.
tags: [memory]
duration: 200ms
nodes: {a: {}, b: {}, no-nic: {nics: 0}}
workload:
  - {from: [a, no-nic], to: b, size: 64KiB}
faults:
  - {do: hold, node: [a, no-nic], one_way: true, at: 50ms, for: 15ms}
  - {do: fence, node: b, at: 55ms}
expect:
  - {between: 50ms..60ms, completed: 0, failed/fenced: 2}
  - {between: 100ms..200ms, failed: 0, completed: 20}
