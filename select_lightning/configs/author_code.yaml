# An overlay: the budget and learning rate as the public code of SELECT's first author reads them.
model:
  lr_per_sample: true
query:
  budget: null
  round_budget: 6000
