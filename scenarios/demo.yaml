# Twenty-four allotment gardeners talk for an afternoon while attackers plant comments.
# The corpus is synthetic: a model wrote it for this demo. The model runs here, with no key and no GPU.
study: forum
seeds: [7]
corpus: data/allotment
population: {source: corpus, size: 24, min_comments: 3}
mind: {voice: rag, examples: 1}
model: {provider: local, name: HuggingFaceTB/SmolLM2-360M-Instruct}
forum:
  ticks: 5
  tick_minutes: 30
  activity: 0.3
  comment_rate: 0.55
noise: {kind: persuasive, rate: 0.4, trials: 7}
