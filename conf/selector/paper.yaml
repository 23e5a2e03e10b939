name: paper
estimator: enhanced  # eq. 27
start: null  # {NAME:SHARE} from which eq. 9 ascends
