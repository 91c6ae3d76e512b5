# What MILAN adds to training: a label stands for its whole cluster.
data:
  propagate_over: 50
