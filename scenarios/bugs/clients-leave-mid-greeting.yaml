version: 1
source: https://github.com/NVIDIA/nccl/issues/1612
description: >
  A client that disconnected in the middle of the handshake stopped the listener, and in NCCL's
  issue 2374 such error paths leaked sockets. A peer that starts afterwards must still be able to
  connect.
tags: [network]
duration: 300ms
nodes: {a: {start: 250ms}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB}
faults:
  - {do: stray_client, node: b, every: 1ms, times: 200}
expect: {failed: 0, completed: ">= 4", fds: "<= 8"}
