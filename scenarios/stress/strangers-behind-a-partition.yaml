version: 1
description: >
  A partition holds up stray clients, which then all connect at once. A second after it has healed,
  every one of their streams must be closed, and the node must still serve its peer.
tags: [network]
modes: [sim]
duration: 1300ms
nodes: {a: {}, b: {}, quiet: {}}
workload:
  - {from: a, to: b, size: 4KiB}
  - {from: a, to: quiet, size: 4KiB, start: 1200ms}
faults:
  - {do: partition, one_way: true, at: 0, for: 100ms}
  - {do: stray_client, node: quiet, every: 1ms, times: 20}
expect: {fds: "<= 8"}
