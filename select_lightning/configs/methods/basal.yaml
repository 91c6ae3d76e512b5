# BaSAL's warm start: round 0 is balanced by object size too.
query:
  first_round: Basal
