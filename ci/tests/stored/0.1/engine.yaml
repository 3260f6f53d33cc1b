version: 1
transfer_timeout: 30s
transports:
  shm: {enable: false}
transports/tcp/connections: 4
