version: 1
name: stored
description: A little of each part of a scenario.
tags: [sample]
modes: [sim, live]
seed: 3
duration: 300ms
network: {bandwidth: 25Gbps, latency: 10us, socket_buffer: 64KiB}
transports: [rdma, tcp]
store: true
engine: {transfer_timeout: 1s, transports: {rdma/slice_size: 16KiB}}
nodes:
  prefill: &rails {nics: 2, device: {mtu: 1024}}
  decode: {<<: *rails, count: 2, moves: true}
workload:
  - {from: prefill, to: decode, op: mixed, size: 1KiB..64KiB, batch: 2, rate: 200/s, notify: true}
  - {from: decode-0, to: prefill, trace: trace.jsonl, speedup: 10, expect: {submitted: 5}}
faults:
  - {do: qp_teardown, node: prefill, at: 20ms, every: 50ms, times: 2}
  - {do: kill, node: decode-1, when: task_submitted, at: 150ms, for: 10ms}
  - {do: loss, chance: 1%}
expect:
  - {between: 0..100ms, failed: 0, bytes/rdma: "> 100KiB"}
