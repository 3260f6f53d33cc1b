version: 1
description: >
  Tiny reads and writes compete for a stream with small socket buffers, so that every queue at both
  ends holds a mixture, while each end unregisters its memory, cancels and fences.
tags: [stress, tcp, memory]
modes: [sim]
duration: 40ms
transports: [tcp]
network: {socket_buffer: 128}
nodes: {a: {}, b: {}}
workload:
  - {from: [a, b], to: [a, b], op: mixed, size: 1..100, batch: 4..8, inflight: 8, rate: 5000/s}
faults:
  - {do: hold, node: any, one_way: true, only: tcp, at: 1ms, for: 500us..1500us, every: 2ms}
  - {do: unregister, node: any, at: 1ms, for: 100us..1ms, every: 2ms..3ms}
  - {do: cancel, node: any, at: 1ms, every: 5ms..9ms}
  - {do: fence, node: any, at: 5ms, every: 10ms..15ms}
expect: {failed/timeout: 0}
