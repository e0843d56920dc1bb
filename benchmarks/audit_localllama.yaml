# The audit of docs/audit.md and docs/imitation.md. Give it the corpus: --set corpus=data/localllama
study: imitation
seeds: [7]
population: {source: corpus, size: 50, min_comments: 12}
mind: {examples: 2}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, prompt_tokens: 300, batch_size: 16}
imitation:
  methods: [few_shot, rag, same_user, random_user]
  samples: 240
noise: {kind: persuasive}
engine: {shards: 0}
