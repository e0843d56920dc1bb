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

# For findings, use a larger model behind any OpenAI-compatible server, with its key in OPENAI_API_KEY:
# model: {provider: openai, name: my-model, base_url: "http://127.0.0.1:8000/v1"}
