# Does the feed pull a divided town apart? Each agent is a respondent of a survey, starts from its own answer, and
# knows mostly people of its own party. docs/studies.md works it through. The survey is synthetic.
# Beliefs follow the fitted rule, so no model is called. With `forum.text: true`, agents also write out their views.
study: forum
seeds: [1, 2, 3, 4, 5]
population:
  table: data/town/survey.csv
  id: respondent
  persona: You are {{ age }}, live in {{ area }}, travel by {{ travel }} and vote for the {{ party }} party.
  weight: weight
  network: {kind: homophily, by: party, ties: 10, strength: 0.8}
claims:
  cars:
    statement: The town centre should be closed to cars.
    start: {column: close_centre, scale: [1, 7]}
engine: {shards: 0}
forum:
  text: false
  ticks: 28
  tick_minutes: 360
  live_hours: 24
  activity: 0.25
  post_rate: 0.3
  feed_size: 10
  topics:
    - {title: "Should the town centre be closed to cars?", claim: cars}
arms:
  chronological: [{feed: new}]
  engagement: [{feed: engagement}]
  friends: [{feed: network}]
  agreeing: [{feed: agreeing}]
  bridging: [{feed: bridging}]
