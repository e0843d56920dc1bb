# Astroturfers fake a consensus under half of the posts. How much of it do moderators keep from readers?
# The detector is assumed: it catches 70% of planted comments, one tick after they appear.
# The corpus is synthetic. A small model shows the machinery; for a finding, use a larger one and more agents.
study: forum
seeds: [1, 2, 3, 4, 5]
corpus: data/allotment
population: {source: corpus, size: 12, min_comments: 3}
mind: {voice: persona, critic: none}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, batch_size: 16, prompt_tokens: 240, max_tokens: 48}
forum:
  ticks: 5
  tick_minutes: 30
  live_hours: 8
  activity: 0.6
  comment_rate: 0.25
noise: {measure: tone, kind: consensus, rate: 0.5, trials: 0}
arms:
  unmoderated:
  removal:
    - remove: {origin: noise, share: 0.7, delay: 1}
  warning:
    - note:
        text: This account may be part of a campaign.
        rule: {origin: noise, share: 0.7, delay: 1}
  clean:
