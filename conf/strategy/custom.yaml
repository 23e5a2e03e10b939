# A subclass of strategies.MarketStrategy. Its constructor also gets `args` as keywords.
name: custom
_target_: null
args: {}
