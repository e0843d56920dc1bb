# The three most followed people of a town's forum post a rumour. How far does it get, and what does a label or a
# prebunk change? docs/studies.md works it through. The survey that the agents are cast from is synthetic.
# Beliefs follow the fitted rule, so no model is called, and the effects of both remedies are the keys given below.
# To let a model judge the words themselves, set `forum.text: true` and `mind.beliefs: model`.
study: forum
seeds: [1, 2, 3, 4, 5]
population:
  table: data/town/survey.csv
  id: respondent
  persona: You are {{ age }}, live in {{ area }} and vote for the {{ party }} party.
  size: 300
  network: {kind: preferential, ties: 6}
claims:
  library:
    statement: The council is going to close the library.
    start: {aware: 0, mean: 40, sd: 20}    # Nobody has heard of it, and most would doubt it.
    pass_on: 0.3
engine: {shards: 0}
forum:
  text: false
  ticks: 24
  tick_minutes: 60
  activity: 0.2
  feed_size: 5
  post_rate: 0.15
  feed: network
  persuasion: {label_effect: 0.3, prebunk_effect: 0.3}
  topics:
    - Where can I get a bicycle mended?
    - The market moves to Saturdays next month.
    - Who left a piano in the park?
arms:
  rumour:
    - &post
      at: 2
      plant_post:
        title: They are closing the library
        text: My cousin works for the council and has seen the papers. It will be sold in the spring.
        claim: library
        side: for
        by: {most_followed: 3}
    - &friend {at: 2, plant_comment: {post: planted1, text: I heard the same at the school gate., side: for}}
  label:                                   # Moderators label whatever argues for it, an hour after it appears.
    - *post
    - *friend
    - note: {text: The council has no such plan., rule: {claim: library, side: for, delay: 1}}
  prebunk:                                 # Half of the town is warned beforehand.
    - *post
    - *friend
    - prebunk:
        claim: library
        group: {share: 0.5}
        text: You read in the local paper that made-up stories about closures are going round, told by unnamed insiders.
