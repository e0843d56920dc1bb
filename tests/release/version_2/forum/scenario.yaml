arms:
  control: []
  treated:
  - bots:
      claim: cars
      kind: astroturf
      side: for
  - lots: thread
    sticky:
      text: Please be kind.
claims:
  cars:
    start:
      aware: 0.7
      mean: 60
      sd: 20
    statement: The centre should be closed to cars.
codes:
  hates:
    words:
    - hate
embeddings:
  base_url: http://127.0.0.1:40513/v1
  name: stand-in
  provider: openai
engine:
  shards: 0
forum:
  activity: 0.7
  comment_rate: 0.7
  tick_minutes: 30
  ticks: 3
  topics:
  - claim: cars
    title: Close the centre to cars?
  - Slugs?
  - Frost?
  - Sheds?
mind:
  voice: persona
model:
  base_url: http://127.0.0.1:40513/v1
  name: stand-in
  provider: openai
  tokenizer: estimate
population:
  network:
    kind: preferential
    ties: 2
  size: 8
  source: big_five
