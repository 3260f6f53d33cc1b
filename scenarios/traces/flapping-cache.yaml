version: 1
description: >
  Two prefill nodes replay a made-up chat trace against three cache nodes, while nodes of both kinds
  restart and a rail flaps. Every block is submitted.
tags: [trace, restart]
nodes:
  prefill: {nics: 2, count: 2}
  cache: {nics: 2, count: 3}
workload:
  - {from: prefill, to: cache, trace: chat.jsonl, bytes_per_token: 256, speedup: 20, notify: true}
faults:
  - {do: kill, node: any, when: task_submitted, nth: 1..20, for: 20ms..100ms, every: 100ms, times: 4}
  - {do: port_down, node: prefill, nic: 0, at: 50ms, for: 30ms, every: 200ms}
expect: {submitted: 641, failed/timeout: 0}
