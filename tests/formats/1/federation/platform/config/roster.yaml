format: 1
members:
- name: a
  role: seller
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAETPvJvId97YCVkkWv8zjfeqhCijrhhmJf

    G4DpGBRszt45Om62acgBKzBLTou150xwVUkMu4AJSj77dk3xQjElciCgCUkLDEkw

    pGKGkPGPJSdqe81oH5Q7efiMU4RW7w+E

    -----END PUBLIC KEY-----

    '
- name: buyer
  role: buyer
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEAdNSbuYgt+vJ4mrI6nAvKm0GaqltKfzI

    W+kO9W6ADqon5bt/X0uhZTbM8MS6/DKgATXwbF1C4liSN9mWoA9b5Dc3yeI0t4kQ

    s5DYSyVybagXBdUbsnaGjwr18wHG6B0x

    -----END PUBLIC KEY-----

    '
revoked: []
