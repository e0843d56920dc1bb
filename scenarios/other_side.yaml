# Does hearing the other side narrow a town's divide? Each agent is one respondent of a weighted survey, with its own
# answer and its own friends. docs/studies.md works it through. The survey and the friendships are synthetic.
# Beliefs follow the fitted rule, so no model is called.
study: forum
seeds: [1, 2, 3, 4, 5]
population:
  table: data/town/survey.csv
  id: respondent
  persona: You are {{ age }}, live in {{ area }}, travel by {{ travel }} and vote for the {{ party }} party.
  weight: weight
  network: {file: data/town/friends.csv, mutual: true}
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
  feed: network
  feed_size: 10
  topics:
    - {title: "Should the town centre be closed to cars?", claim: cars}
arms:
  control:
  other_side:                              # Each party's voters get one post against their view every six hours.
    - bots: {kind: poster, claim: cars, side: against, audience: {traits: party=Green}, texts: A ban would ruin our shops.}
    - bots: {kind: poster, claim: cars, side: for, audience: {traits: party=Ratepayers}, texts: A ban would clear our air.}
analysis:
  by: [party]
  primary: gap_cars
