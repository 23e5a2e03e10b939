defaults: [embedded, _self_]
name: remote
kit: kits/platform
link: null  # the SuperLink's own address, if it is not on this machine's loopback
