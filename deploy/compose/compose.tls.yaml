# Adds TLS. The container's user, 65532, must be able to read tls.key.
services:
  neutrond:
    environment:
      NEUTROND_TLS_CERT: /run/secrets/tls-cert
      NEUTROND_TLS_KEY: /run/secrets/tls-key
    secrets: [tls-cert, tls-key]

secrets:
  tls-cert: {file: ./tls.crt}
  tls-key: {file: ./tls.key}
