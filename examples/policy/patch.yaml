patch:
  - insert: [{id: small-changes, name: small-changes, config: {lines: 20}}]
