name: guarded
confidence: 0.8  # how likely a purchase must be to reach target=
