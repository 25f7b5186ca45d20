packages:
  - local: harbour
