# Does the feed's ranking pull a community apart? The same gardeners read three different feeds.
# The corpus is synthetic. A small model shows the machinery; for a finding, use a larger one and more agents.
study: forum
seeds: [1, 2, 3, 4, 5]
corpus: data/allotment
population: {source: corpus, size: 12, min_comments: 3}
mind: {voice: persona, critic: none}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, batch_size: 16, prompt_tokens: 240, max_tokens: 48}
forum:
  ticks: 6
  tick_minutes: 30
  live_hours: 48
  activity: 0.6
  comment_rate: 0.3
  feed_size: 3
  social_influence: 1
arms:
  chronological: [{feed: new}]
  controversial: [{feed: controversial}]
  personalised: [{feed: interest}]
