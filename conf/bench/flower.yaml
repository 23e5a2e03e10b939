# @package _global_
# A wave in lockstep against Strategy.start(), on a real SuperLink
name: flower
