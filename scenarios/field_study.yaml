# A field experiment in miniature: 85 people answer a survey, and then discuss its statements for four weeks. Does
# removing their unpopular comments silence them? The survey is synthetic, and no model is called.
# docs/realism.md sets the control beside real groups of this size.
study: forum
seeds: [1, 2, 3, 4, 5]
population:
  table: data/town/panel.csv
  id: person
  persona: You are {{ age }} years old.
claims:
  cars:
    statement: Town centres should be closed to cars.
    start: {column: cars, scale: [1, 6]}
  voting:
    statement: The voting age should be sixteen.
    start: {column: voting, scale: [1, 6]}
  rents:
    statement: Rents should be capped by law.
    start: {column: rents, scale: [1, 6]}
  nuclear:
    statement: We should build more nuclear power stations.
    start: {column: nuclear, scale: [1, 6]}
  fares:
    statement: Buses should be free for everybody.
    start: {column: fares, scale: [1, 6]}
  phones:
    statement: Schools should ban phones.
    start: {column: phones, scale: [1, 6]}
  week:
    statement: The working week should have four days.
    start: {column: week, scale: [1, 6]}
  meat:
    statement: Meat should bear a higher tax.
    start: {column: meat, scale: [1, 6]}
  service:
    statement: Every young person should serve the community for a year.
    start: {column: service, scale: [1, 6]}
  wealth:
    statement: Large inheritances should be taxed more.
    start: {column: wealth, scale: [1, 6]}
engine: {shards: 0}
forum:
  text: false
  ticks: 336
  tick_minutes: 120
  live_hours: 96
  activity: 0.113  # About eleven comments a person in all.
  topics:
    - {claim: cars, at: 0, title: Town centres should be closed to cars.}
    - {claim: voting, at: 32, title: The voting age should be sixteen.}
    - {claim: rents, at: 64, title: Rents should be capped by law.}
    - {claim: nuclear, at: 96, title: We should build more nuclear power stations.}
    - {claim: fares, at: 128, title: Buses should be free for everybody.}
    - {claim: phones, at: 160, title: Schools should ban phones.}
    - {claim: week, at: 192, title: The working week should have four days.}
    - {claim: meat, at: 224, title: Meat should bear a higher tax.}
    - {claim: service, at: 256, title: Every young person should serve the community for a year.}
    - {claim: wealth, at: 288, title: Large inheritances should be taxed more.}
arms:
  control: []
  moderated: [{remove: {origin: agent, score_below: 1}}]
analysis: {primary: comments}
