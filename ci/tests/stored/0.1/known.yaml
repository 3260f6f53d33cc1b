version: 1
failures:
  - {signature: v1-7eecafa3a57b5301, link: "https://example.org/issues/7", expires: 2999-01-31, note: A sample.}
