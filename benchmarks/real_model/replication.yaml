# Do agents respond to political messages as their readers did? docs/replication.md names the data.
study: replication
population:
  table: data/people/messages_readers.parquet
  id: person
  where: {condition: [human, control]}
  size: 160
  labels: [party, ideology]
  persona: >-
    You are an adult in the United States.
    You are {{ ["a strong Democrat", "a Democrat", "an independent", "a Republican", "a strong Republican"][party | int] }}.
    Your politics are {{ ["very liberal", "liberal", "moderate", "conservative", "very conservative"][ideology | int] }}.
replication:
  outcome: attitude_after
  block: issue
  messages: data/people/messages.parquet
  message: message_id
