# Trains adapters for three allotment gardeners by SFT, DPO and GRPO, and then audits them:
#
#   threadsim train scenarios/train.yaml --out adapters/train
#   threadsim run scenarios/train.yaml \
#     --set "imitation.methods=[few_shot, {name: sft, mind: {adapters: $PWD/adapters/train/sft}}]"
#
# The corpus is synthetic: a model wrote it. The budget is a few steps, so that two cores finish in minutes, and the
# rates are raised to match. Without the keys `sft`, `dpo` and `grpo`, the settings are the Imitation Game paper's.
study: imitation
seeds: [7]
corpus: data/allotment
population: {source: corpus, size: 3, min_comments: 5}
mind: {appraiser: none, critic: none}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, max_tokens: 40}
imitation: {methods: [few_shot], samples: 9}
training:
  methods: [sft, dpo, grpo]
  heldout_samples: 2
  sft: {epochs: 1, batch_size: 1, learning_rate: 0.001}
  dpo: {max_steps: 2, batch_size: 1, learning_rate: 0.0003}
  grpo: {max_steps: 1, batch_size: 1, learning_rate: 0.0003, reward: similarity, generations: 3, max_tokens: 24}
