format: 1
name: platform
role: platform
address: market.test:9092
