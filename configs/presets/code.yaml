description: Calls tools from scripts, so that many calls cost one request, and only what matters enters the context.
plugins:
  - {id: run-code, name: tool-run-code}
