# @package _global_
# Federated networks against the same networks on the pooled rows
name: pooled
cases: [skew, pairs]  # also cnn, resnet18, and tables with tables=DIR
