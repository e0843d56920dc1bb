embeddings:
  base_url: http://127.0.0.1:40513/v1
  name: stand-in
  provider: openai
engine:
  shards: 0
model:
  base_url: http://127.0.0.1:40513/v1
  name: stand-in
  provider: openai
  tokenizer: estimate
population:
  id: person
  persona: You are {{ age }} years old.
  size: 18
  table: /study/participants.csv
replication:
  block: issue
  condition: condition
  control: control
  message: message
  messages: /study/messages.csv
  outcome: support
  scale:
  - 0
  - 100
study: replication
