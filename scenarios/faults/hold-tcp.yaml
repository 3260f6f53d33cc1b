version: 1
description: >
  TCP data is kept in the network past its deadline. A write is complete only once the target has
  applied it, and one that timed out never lands on a later one.
tags: [network, tcp]
duration: 600ms
nodes: {a: {}, b: {}}
transports: [tcp]
engine: {transfer_timeout: 50ms}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..256KiB, rate: 200/s}
faults:
  - {do: hold, node: a, only: tcp, at: 100ms, for: 120ms..125ms, every: 200ms, times: 2}
expect:
  - {between: 100ms..220ms, completed: 0, failed/timeout: ">= 4"}
  - {between: 500ms..600ms, failed: 0, completed: 20}
