# Does one planted vote change where an item ends up? A fifth of new posts and comments get a first vote.
# It writes no text, so it needs no model. How far a score sways a voter is assumed: see docs/realism.md.
# The corpus, which is synthetic, gives only the personas and their habits.
study: forum
seeds: [1, 2, 3, 4, 5, 6, 7, 8]
corpus: data/allotment
population: {source: corpus, size: 1000, min_comments: 3}
forum:
  ticks: 96
  tick_minutes: 15
  live_hours: 8
  text: false
  activity: 0.06
  comment_rate: 0.1
  post_rate: 0.3
  social_influence: 1
arms:
  control:
  upvoted:
    - first_vote: {value: 1, share: 0.2}
  downvoted:
    - first_vote: {value: -1, share: 0.2}
engine: {shards: 0}
