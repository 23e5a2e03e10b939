format: 1
name: a
role: seller
address: 127.0.0.1:45453
