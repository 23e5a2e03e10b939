format: 1
name: b
role: seller
address: 127.0.0.1:45453
