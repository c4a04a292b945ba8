description: Works in rounds, each with a fresh context and a handoff note, for jobs that outgrow one context.
plugins:
  - {id: loop, name: loop-rounds}
