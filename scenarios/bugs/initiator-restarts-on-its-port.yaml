version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3755
description: >
  An initiator restarted on the same port, and the target went on using the endpoint of its dead
  QPs. One handshake must replace it, even if the target never saw the old process go.
tags: [rdma, restart]
duration: 1s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB, rate: 20/s}
faults:
  - {do: kill, node: a, at: 52ms, for: 1ms}
  # Long enough to meet the new process's greeting in a live run, and over before its first tick.
  - {do: hold, only: control, at: 51ms, for: 45ms}
expect: {failed: 0, completed: 20, connects: 2, qps: 1, bytes/tcp: 0}
