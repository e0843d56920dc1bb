# Does a feed of those whom one follows sort a divided community into echo chambers?
# Agents follow authors whom they upvote and mute some whom they downvote, and votes depend on agreement.
# Beliefs follow the fitted rule, so no model is called. With `forum.text: true`, agents also write out their views.
study: forum
seeds: [1, 2, 3, 4, 5]
population: {source: big_five, size: 60}
claims:
  cars: {statement: The town centre should be closed to cars., start: {mean: 50, sd: 35}}
engine: {shards: 0}
forum:
  text: false
  ticks: 40
  tick_minutes: 360
  live_hours: 48
  activity: 0.6
  comment_rate: 0.4
  post_rate: 0.4
  feed_size: 3
  follow_rate: 0.5
  mute_rate: 0.5
  topics:
    - {title: "Should the town centre be closed to cars?", claim: cars}
arms:
  chronological: [{feed: new}]
  controversial: [{feed: controversial}]
  following: [{feed: follows}]
