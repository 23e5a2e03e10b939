format: 2
price: 0.5
buyers: [buyer]
approval: auto
max_pilot: 60
checks: true
