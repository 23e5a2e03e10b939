format: 1
members:
- name: a
  role: seller
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEVIHh6rex44sBSaePRzZq0qyUbvKg2S6e

    s4DTWNqqmIyETDK24EmveKVUnaHVsVh7TtgLpYB4ss+PUn7MYiUPih9HEBOLqP6K

    t2PmVsa3G60hDi3QIhluRTVeNwIZBJ7i

    -----END PUBLIC KEY-----

    '
- name: b
  role: seller
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAE2fVTMDlTnsIlnDrqTbrBTr4u6kMWjt7n

    j/+bQ1jAo12d9Lbq5Ny7zQ7ulXtUW/SuIFviPw9AgrPxeYJqusWfe0DWVH67dgcV

    yH8ykzzdl3mLH/ErHIEt9txILdSAtWPa

    -----END PUBLIC KEY-----

    '
- name: buyer
  role: buyer
  key: '-----BEGIN PUBLIC KEY-----

    MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAE8RCwYxghjtKQoNxqo9acp4nifsHn26Fk

    9jdxX4BS6tJX032jXC1WMYsC7tFztoowzGV/m9q4GP2nTBeWCi7hPbzGsXFTr3lW

    Wb9Gcflyis25FNP6D95qiSbyrjiYVPs8

    -----END PUBLIC KEY-----

    '
revoked: []
