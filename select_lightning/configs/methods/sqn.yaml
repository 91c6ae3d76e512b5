# What SQN adds to training. For S3DIS it uses `class_weights: inverse`.
model:
  backbone: SqnNet
  class_weights: inverse_sqrt
