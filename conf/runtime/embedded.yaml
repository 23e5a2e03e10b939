name: embedded
state: null     # the folder of the parties' ledgers
patience: 900   # seconds to wait for a party in one exchange
message_mb: 64  # a larger wave is split
exchange: stream  # or messages: how requests reach the nodes of a real Flower federation
