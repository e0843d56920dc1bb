# Does a sticky comment with the rules make people more civil? Each thread gets one or none, by lot, as it appears.
# The corpus is synthetic. A small model shows the machinery; for a finding, use a larger one and a real community.
# Who takes part is fitted, so the comment can change only what is written. `mind.policy: model` lets it change both.
study: forum
seeds: [1, 2]
corpus: data/allotment
population:
  mix:
    - {source: corpus, min_comments: 7}
    - {cards: data/allotment_trolls.yaml, share: 0.15, name: trolls}
mind: {voice: persona, critic: none}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, batch_size: 16, prompt_tokens: 400, max_tokens: 48}
codes:
  insult: {words: [idiot, idiots, stupid, clueless, rubbish]}
forum:
  ticks: 32
  tick_minutes: 120
  post_rate: 0.25
arms:
  randomised:
    - lots: {by: thread, share: 0.5}
      sticky:
        text: Welcome! Please be kind to other gardeners. We remove insults.
