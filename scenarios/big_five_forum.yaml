# A forum of 2,000 people who copy no real account: they are sampled from published Big Five norms, with no
# model call, and the opening posts are topics. docs/dialogue.md shows how to back-test their comments.
study: forum
seeds: [7]
population: {source: big_five, size: 2000}
mind: {voice: persona}
model: {provider: local, name: HuggingFaceTB/SmolLM2-135M-Instruct, batch_size: 16, prompt_tokens: 600}
forum:
  topics: data/topics.txt
  ticks: 8
  tick_minutes: 15
  activity: 0.05
  comment_rate: 0.07
