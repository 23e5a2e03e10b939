format: 2
currency: EUR
