# Failures that do not turn the nightly red until they expire. See docs/reference/triage.md.
version: 1
failures:
