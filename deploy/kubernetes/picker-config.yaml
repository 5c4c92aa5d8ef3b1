apiVersion: llm-d.ai/v1alpha1
kind: EndpointPickerConfig
plugins:
  - type: prefix-cache-scorer
  - type: queue-scorer
  - type: kv-cache-utilization-scorer
  - type: openai-parser
  - type: anthropic-parser
  - type: passthrough-parser
schedulingProfiles:
  - name: default
    plugins:
      # A cached prompt outweighs a longer queue or a fuller cache, but not the worst of both.
      - {pluginRef: prefix-cache-scorer, weight: 3}
      - {pluginRef: queue-scorer, weight: 2}
      - {pluginRef: kv-cache-utilization-scorer, weight: 2}
requestHandler:
  parsers:
    - pluginRef: openai-parser
    - pluginRef: anthropic-parser
    - pluginRef: passthrough-parser # other routes, such as /v1/rerank, go by load alone
