version: 1
description: >
  A target unregisters its buffer, and its peer goes on writing and reading there. Nothing may touch
  that memory until it is registered again.
tags: [tcp, memory]
duration: 1s
transports: [tcp]
nodes: {a: {}, b: {}}
engine: {transfer_timeout: 2s}
workload:
  - {from: a, to: b, size: 16KiB, rate: 10/s}
  - {from: a, to: b, op: read, size: 16KiB, rate: 10/s}
faults:
  - {do: unregister, node: b, at: 390ms, for: 300ms}
