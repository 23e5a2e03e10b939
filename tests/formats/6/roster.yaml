format: 1
members:
- name: north
  role: seller
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEHI5sbtp2dZCTFTbou9FB2Z0rw6svPqBa

    GV7VqWYSQWbcJ9ZUE/c0ys4+cfe4r/Y1LxjZ0fapJYFPzmYLURayB0Hs1Z3X5EUa

    USeGwls0t1lOfQcc/we0SiYv+DhDvCGu

    -----END PUBLIC KEY-----

    '
- name: lab
  role: buyer
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEGPcgKhW7YaMy3RqnytQxYrRKDel5sdya

    rkjsQa2P8yAhp8K6k7KawzTQbWp/8LgpM/gqDhZ+RxSDwwel4bQ8UxJggKfBaYq1

    xMiNKsnLH5su6SWw1XeORezt8vAa91rM

    -----END PUBLIC KEY-----

    '
revoked: []
