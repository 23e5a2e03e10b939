# @package _global_
# Streams against messages and against one process, on a real SuperLink
name: stream
cases: [exchange, study, delay]
