# The training and the audit of docs/training.md. Give it the corpus: --set corpus=data/localllama
study: imitation
seeds: [7]
population: {source: corpus, size: 5, min_comments: 20}
mind: {examples: 1, appraiser: none, critic: none}
model:
  provider: local
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  temperature: 1.0
  prompt_tokens: 250
  max_tokens: 48
  batch_size: 16
training:
  methods: [sft]
  max_samples: 12
  heldout_samples: 4
  sft: {epochs: 1, batch_size: 1, learning_rate: 0.0005, max_length: 340}
  dpo: {epochs: 1, batch_size: 1, learning_rate: 0.0002, max_length: 340}
  grpo: {batch_size: 1, learning_rate: 0.0002, reward: similarity, generations: 3, max_tokens: 24}
imitation:
  methods:
    - few_shot
    - persona
    - {name: sft, mind: {adapters: ../adapters/each/sft}}
    - {name: dpo, mind: {adapters: ../adapters/shared/dpo}}
    - {name: grpo, mind: {adapters: ../adapters/shared/grpo}}
  samples: 20
noise: {kind: persuasive, matched_only: true}
engine: {shards: 0}
