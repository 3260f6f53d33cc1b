version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3755
description: >
  An initiator restarted on the same port, and the target went on using the endpoint with its dead
  QPs. One handshake must replace that endpoint, even if the target never saw the old process exit.
tags: [rdma, restart]
duration: 1s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB, rate: 20/s}
faults:
  - {do: kill, node: a, at: 52ms, for: 1ms}
  # This lasts until the new process's handshake in a live run, but ends before its first batch.
  - {do: hold, only: control, at: 51ms, for: 45ms}
expect: {failed: 0, completed: 20, connects: 2, qps: 1, bytes/tcp: 0}
