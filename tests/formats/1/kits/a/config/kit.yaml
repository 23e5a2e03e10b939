format: 1
name: a
role: seller
address: market.test:9092
