# Fits the agents' habits on the first half of a corpus, runs the second half's posts, and compares the threads.
# It writes no text, so it needs no model. For your own community: --set corpus=/path/to/corpus
# The corpus here is synthetic, and too small for the distances to mean much.
study: forum
seeds: [7]
corpus: data/allotment
population: {source: corpus, min_comments: 1}
forum:
  ticks: all
  tick_minutes: 5
  live_hours: 48
  text: false
engine: {shards: 0}
