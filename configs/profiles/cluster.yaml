# A worker or an API server of a cluster, on PostgreSQL and an external Temporal.
bundles: [base, coding, fleet]
