# The mixture of least distance, without trials.
name: distance
