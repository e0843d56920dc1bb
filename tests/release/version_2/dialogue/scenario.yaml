dialogue:
  pairs: 3
  turns: 2
embeddings:
  base_url: http://127.0.0.1:40513/v1
  name: stand-in
  provider: openai
engine:
  shards: 0
mind:
  voice: persona
model:
  base_url: http://127.0.0.1:40513/v1
  name: stand-in
  provider: openai
  tokenizer: estimate
population:
  size: 4
  source: big_five
study: dialogue
