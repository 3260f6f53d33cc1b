version: 1
description: >
  Eight nodes write to one as fast as they can, and a light flow shares its ports. Queueing delay
  grows to several times the watchdog's timeout, and no connection may be abandoned.
tags: [rdma, rails]
modes: [sim]
duration: 300ms
network: {bandwidth: 200Mbps}
nodes:
  heavy: {nics: 4, count: 8}
  light: {nics: 4}
  sink: {nics: 4}
workload:
  - {from: heavy, to: sink, size: 256KiB, inflight: 4, rate: max}
  - {from: light, to: sink, size: 4KiB, batch: 4}
expect: {failed: 0, failovers: 0, connects: 36, bytes/tcp: 0}
