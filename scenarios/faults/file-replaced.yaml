version: 1
description: >
  A file is replaced by another with the same name, and later removed for a while. A handle on the
  old file fails as stale, and never reaches the new one.
tags: [file]
duration: 300ms
transports: [io_uring]
nodes: {a: {nics: 0}, disk: {nics: 0}}
workload:
  - {from: a, to: disk, target: file, op: mixed, size: 1..256KiB, batch: 1..4, rate: 500/s}
faults:
  - {do: reregister, node: disk, at: 30ms, every: 30ms..40ms, times: 4}
  - {do: unregister, node: disk, at: 200ms, for: 30ms}
expect: {bytes/io_uring: "> 0", failed/stale: "> 0", failed/timeout: 0}
