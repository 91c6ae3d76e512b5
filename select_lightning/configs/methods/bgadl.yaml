# What BGADL adds to training. Without it the method is BALD.
model:
  generator: true
