version: 1
description: >
  Stray clients send partial messages to both of a target's ports. Its peers are unaffected.
tags: [network]
duration: 200ms
nodes: {a: {nics: 0}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB}
faults:
  - {do: stray_client, node: b, every: 5ms}
expect: {failed: 0, completed: 20, stall: "<= 1ms"}
