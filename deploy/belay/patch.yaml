# Changes to the profile of every API server and worker in docker-compose.yml. Most take effect when this is saved.
patch:
  - configure:
      - {id: fleet, config: {jobs: 8}}
