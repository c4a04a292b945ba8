# What every worker needs. Listeners run in the order of these rows.
patch:
  - insert:
      - {id: store, name: store-sqlite}
      - {id: journal, name: journal}
      - {id: credentials, name: credentials-file}
      - {id: relay, name: relay}
      - {id: api, name: api}
      - {id: doctor, name: doctor}

      # A job takes the first provider that has a key.
      - id: openai
        name: llm-openai
        config:
          name: openai
          endpoint: https://api.openai.com/v1
          model: gpt-5
          key_variable: OPENAI_API_KEY
          endpoint_variable: OPENAI_BASE_URL
      - id: deepseek
        name: llm-openai
        config:
          name: deepseek
          endpoint: https://api.deepseek.com
          model: deepseek-chat
          key_variable: DEEPSEEK_API_KEY
          endpoint_variable: DEEPSEEK_BASE_URL

      - {id: loop, name: loop}
      - {id: retry, name: retry}
      - {id: prompt, name: prompt}
      - {id: pipeline, name: tool-pipeline}
      - {id: redact, name: redact}
      - {id: trust, name: trust}
      - {id: hooks, name: hooks}
      - {id: policy, name: policy}
      - {id: ask, name: tool-ask}
