format: 1
name: buyer
role: buyer
address: 127.0.0.1:45453
