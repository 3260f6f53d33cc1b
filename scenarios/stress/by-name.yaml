version: 1
description: >
  Calls by name, each larger than the peer's queue, meet failing transports, new registrations, fences
  and restarts.
tags: [by-name]
duration: 2s
nodes: {prefill: {nics: 2, count: 2}, decode: {nics: 2, register_after: 20ms}}
engine: {max_pending_tasks: 16}
workload:
  - {from: prefill, to: decode, by_name: true, op: mixed, size: 1..16KiB, batch: 1..40, notify: true}
faults:
  - {do: submit_fail, node: prefill, transport: rdma, chance: 30%}
  - {do: submit_fail, node: prefill, transport: tcp, chance: 30%}
  - {do: reregister, node: decode, at: 100ms, every: 30ms..90ms}
  - {do: delay, node: decode, delay: 2ms, at: 300ms, for: 300ms}
  - {do: fence, node: decode, at: 700ms}
  - {do: kill, node: decode, at: 1200ms, for: 100ms}
expect: {completed: ">= 1000", failed/refused: 0}
