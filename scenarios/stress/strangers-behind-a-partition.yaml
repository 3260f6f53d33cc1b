version: 1
description: >
  A partition holds up strangers, who then all arrive at once. A second after it has healed, every
  one of their streams must be closed.
tags: [network]
modes: [sim]
duration: 1300ms
nodes: {a: {}, b: {}, idle: {}}
workload:
  - {from: a, to: b, size: 4KiB}
faults:
  - {do: partition, one_way: true, at: 0, for: 100ms}
  - {do: stray_client, node: idle, every: 1ms, times: 20}
expect: {fds: "<= 8"}
