version: 1
description: >
  A busy peer uses up the CQ's credits. Those that it releases must also reach a quiet peer on that
  NIC.
tags: [rdma]
modes: [sim]
duration: 200ms
network: {bandwidth: 400Mbps}
nodes:
  a: {device: {max_cqe: 8}}
  busy: {}
  quiet: {}
workload:
  - {from: a, to: busy, size: 512KiB, rate: max}
  - {from: a, to: quiet, size: 4KiB, rate: 20/s, start: 20ms, expect: {completed: 4, stall: "<= 20ms"}}
expect: {failed: 0, bytes/tcp: 0}
