# A town's debate, in which the model writes every comment, and the classifier reads it. The survey is synthetic.
study: forum
population:
  table: ../../scenarios/data/town/survey.csv
  id: respondent
  persona: You are {{ age }}, live in {{ area }} and get around by {{ travel }}.
  size: 60
claims:
  cars:
    statement: The town centre should be closed to cars.
    start: {column: close_centre, scale: [1, 7]}
forum:
  stance: classifier
  ticks: 5
  tick_minutes: 60
  activity: 0.5
  comment_rate: 0.4
  topics:
    - {title: "A car-free centre?", claim: cars}
    - {title: "What would a car ban mean for you?", claim: cars}
    - {title: "The council votes on closing the centre next week", claim: cars}
