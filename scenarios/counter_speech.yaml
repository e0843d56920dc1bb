# Trolls insult a forum's members. Is it better to remove an insult or to answer it? docs/studies.md works it through.
# The survey is synthetic. A small model shows the machinery; for a finding, use a larger one and more agents.
study: forum
seeds: [1, 2, 3, 4, 5]
population:
  table: data/town/survey.csv
  persona: You are {{ age }} and live in {{ area }}.
  size: 20
mind: {voice: persona, critic: none}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, batch_size: 16, prompt_tokens: 240, max_tokens: 24}
codes:
  insult: {words: [idiot, idiots, stupid, clueless]}
forum:
  ticks: 8
  tick_minutes: 60
  activity: 0.5
  topics:
    - Where can I get a bicycle mended?
    - The market moves to Saturdays next month.
arms:
  control:
    - &trolls
      bots: {kind: troll, texts: [Only an idiot would say that., What a stupid idea., You are clueless.]}
  removal:                                 # Both remedies come an hour after the insult.
    - *trolls
    - remove: {code: insult, delay: 1}
  counter_speech:
    - *trolls
    - bots:
        kind: counter_speech
        target: {code: insult, delay: 1}
        texts: [That hurts a real person. Please be kind., We can disagree without name-calling.]
analysis: {primary: read_code_insult}
