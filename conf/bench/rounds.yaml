# @package _global_
# The score, time and bytes of a study's short rounds against 15 long rounds of FedProx
name: rounds
