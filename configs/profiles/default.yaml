# One machine: a coding agent, with its log in SQLite.
bundles: [base, coding]
