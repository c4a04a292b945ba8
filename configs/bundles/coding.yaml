# A shell, the file tools, and the project's instructions.
patch:
  - insert:
      - {id: sandboxes, name: sandboxes}
      - {id: shell, name: shell}
      - {id: sandbox-docker, name: sandbox-docker}
      - {id: sandbox-os, name: sandbox-os}
      - {id: sandbox-none, name: sandbox-none}
      - {id: bash, name: tool-bash}
      - {id: process, name: tool-process}
      - {id: until, name: until}
      - {id: filesystem, name: files-local}
      - {id: files, name: tool-files}
      - {id: search, name: tool-search}
      - {id: web, name: web-http}
      - {id: web-fetch, name: tool-fetch}
      - {id: code, name: code-goja}
      - {id: todo, name: tool-todo}
      - {id: instructions, name: instructions}
