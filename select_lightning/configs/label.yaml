# An overlay for auto.yaml, which `label` starts a folder of scans with: small rounds, for as long as people answer.
query:
  oracle: human
  answers: null
  round_answers: 25
  spot_checks: 0.2
  max_scans: 20
wandb:
  mode: disabled
