# @package _global_
# Other names, units and codes in real tables: what the data check names, and what `match` proposes
name: lineup
cases: []
studies: 4
