format: 1
name: platform
role: platform
address: 127.0.0.1:45453
