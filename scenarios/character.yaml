# A ferrywoman and a clerk answer a visitor, in a plain persona's voice and with Test-Time Matching.
# The story is synthetic: a model wrote it. Its profiles come from `threadsim cast data/ferry/story.txt --character NAME`.
study: character
seeds: [7]
population: {source: cards, cards: [data/ferry/maren.yaml, data/ferry/quill.yaml]}
mind:
  appraiser: none
  critic: none
  ttm: {mode: dynamic, facts: 2}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, max_tokens: 40, batch_size: 16}
character:
  methods: [persona, ttm]
  conversations:
    - setting: A visitor talks with you on the quay.
      lines: ["Who keeps the lighthouse?", "Does he live alone?"]
      facts: [Maren's brother Tobin keeps the lighthouse on Skerry., He lives with a goat called Bishop.]
    - setting: A visitor talks with you in an inn.
      lines: ["Is the crossing to Skerry safe?"]
      facts: [The ferry passes rocks called the Teeth., No boat has been wrecked there for nineteen years.]
    - character: Maren
      lines: ["Why did Tobin sell the clock?"]
      facts: ["The Board sent no oil for nine years, so Tobin sold the clock to buy it."]
    - character: Mr. Quill
      lines: ["What became of the Board's order?"]
      facts: ["It fell into the sea, and Mr. Quill did not try to catch it."]

# For findings, use a larger model, and another as the judge:
# model: {provider: openai, name: my-model, base_url: "http://127.0.0.1:8000/v1"}
# roles: {judge: {name: my-judge}}
