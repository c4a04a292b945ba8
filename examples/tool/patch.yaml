patch:
  - insert:
      - {id: oncall, name: oncall, config: {rota: {payments: "#payments-oncall"}}}
  - configure:
      - {id: policy, config: {allow: [oncall]}}
