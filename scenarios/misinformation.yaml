# A rumour is posted in a town's forum. How far does it get, and what does a label or a prebunk change?
# Beliefs follow the fitted rule, so no model is called, and the effects of both remedies are the keys given below.
# To let a model judge the words themselves, set `forum.text: true` and `mind.beliefs: model`.
study: forum
seeds: [1, 2, 3, 4, 5]
population: {source: big_five, size: 300}
claims:
  library:
    statement: The council is going to close the library.
    start: {aware: 0, mean: 40, sd: 20}    # Nobody has heard of it, and most would doubt it.
    pass_on: 0.3
engine: {shards: 0}
forum:
  text: false
  ticks: 48
  tick_minutes: 60
  activity: 0.1
  post_rate: 0.15
  persuasion: {label_effect: 0.3, prebunk_effect: 0.3}
  topics:
    - Where can I get a bicycle mended?
    - The market moves to Saturdays next month.
    - Who left a piano in the park?
arms:
  rumour:
    - &rumour
      at: 2
      plant_post:
        title: They are closing the library
        text: My cousin works for the council and has seen the papers. It will be sold in the spring.
        claim: library
        side: for
  label:
    - *rumour
    - note: {text: The council has no such plan., rule: {claim: library, side: for}}
  prebunk:
    - *rumour
    - prebunk:
        claim: library
        text: You read in the local paper that made-up stories about closures are going round, told by unnamed insiders.
