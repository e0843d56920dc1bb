# Five synthetic personas go from success to setback in 30 events each: without their state, with it, and with the
# corrector too. See docs/coherence.md.
study: coherence
seeds: [204]                  # The paper's are 204 to 208.
population: {source: cards, cards: data/coherence/cards.yaml}
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct, batch_size: 16, max_tokens: 40}
mind:
  voice: persona
  appraiser: lexical          # With a large model on a server, set both to `model`: that is the paper's mind,
  critic: lexical             # and it measures L and M too. A model this small can write, but not judge.
coherence:
  events: data/coherence/events.csv
  history: 0                  # A small model repeats its earlier answers.
# sweep: {mind.cases.similarity_weight: [0, 0.3, 0.6, 1]}    # Needs cases, and so `critic: model`.
