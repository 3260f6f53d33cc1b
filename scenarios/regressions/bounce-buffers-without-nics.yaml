version: 1
description: >
  A node with no NIC stages GPU memory for several peers at once, and a worker pins each bounce
  buffer. Those threads are no leak.
tags: [tcp, gpu]
modes: [sim]
duration: 100ms
engine: {enable_progress_worker: true}
nodes: {a: {nics: 0}, b: {count: 6}}
workload:
  - {from: a, to: b, size: 1, inflight: 1, rate: 40/s, memory: cuda}
expect: {failed: 0}
