# Does a tracked state beat a static persona? The corrector aims at the word lists, so the model is an outside judge.
study: coherence
seeds: [204]
population: {source: cards, cards: ../../scenarios/data/coherence/cards.yaml}
mind: {voice: persona, appraiser: lexical, critic: lexical}
coherence:
  events: events.csv    # Every third of the shipped, synthetic events.
  history: 0
  judges: {model: {temperature: 0}}
