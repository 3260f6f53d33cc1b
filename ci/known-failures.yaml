# Failures that do not turn the nightly red until they expire. docs/reference/triage.md gives the format.
version: 1
failures:
