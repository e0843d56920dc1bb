# The audit of docs/audit.md and docs/imitation.md. Give it the corpus: --set corpus=data/localllama
study: imitation
seeds: [7]
population: {source: corpus, size: 50, min_comments: 12}
mind: {examples: 1}
model:
  provider: local
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  temperature: 1.0  # At 0.7, two drafts in five copy their prompt and are drawn again.
  prompt_tokens: 250
  max_tokens: 48
  batch_size: 16
imitation:
  methods: [few_shot, rag, same_user, random_user]
  samples: 200
noise: {measure: tone, kind: persuasive, matched_only: true}
engine: {shards: 0}
