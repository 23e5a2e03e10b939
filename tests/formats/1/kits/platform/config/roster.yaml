format: 1
members:
- name: a
  role: seller
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEq+oACw3LJvAtSqTz6wTqUTEovLFhc4Fi

    6lytk1MvMDMfJzcmLzPGOgXAMNLUvY8iRDEAWsxCjE7CcD7jmhbBC5fRoUSqZByQ

    MiPWBu92hD0V31JJwb9XMac/Hq7GFN++

    -----END PUBLIC KEY-----

    '
- name: buyer
  role: buyer
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEi4TNfbW7crl7LsMZznokCBTaRigf0JmW

    S7V0AL7aB/ZhVRmQn+TI8pP/KcbJ00Oqtnob+2zCcjKm5TT1gzdj9W5EAMJvsk7e

    o5/4M2uypzQx/I2pq/O5kWYZLpTS14cZ

    -----END PUBLIC KEY-----

    '
revoked: []
