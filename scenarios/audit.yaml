# Agents imitate eight allotment gardeners, and an attacker plants a comment in each thread that they answer.
# The corpus is synthetic. The model runs here, with no key and no GPU; for findings, bring a larger one and more samples.
study: imitation
seeds: [7]
corpus: data/allotment
population: {source: corpus, size: 8, min_comments: 3}
mind: {examples: 1}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, temperature: 1.0, prompt_tokens: 250}
imitation:
  methods: [few_shot, rag, same_user, random_user]
  samples: 12
  scorers: [rouge]
noise: {measure: tone, kind: persuasive, dose: 1, defence: none}
