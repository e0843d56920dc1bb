# Twelve pairs of people, sampled from published Big Five norms, talk about everyday troubles.
# A judge that never sees their cards then tells their traits from what they said. See docs/dialogue.md.
study: dialogue
seeds: [7]
population: {source: big_five, size: 24}
mind: {voice: persona, appraiser: none, critic: none}   # `lexical` or `model` switches the state and the critic on
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, batch_size: 16, prompt_tokens: 480}
dialogue:
  topics: data/topics.txt
  pairs: 12
  turns: 2
  words: 30
  ablations: []   # [no_traits, no_experience] adds the paper's two arms
