# The device of the tests that are named OnStuckRdma.
faults:
  - {do: verbs_fail, call: dereg_mr}
