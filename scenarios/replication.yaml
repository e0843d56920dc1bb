# Do agents respond to a message as people do? Each participant of an experiment gets an agent with the same background,
# which reads the same text and is asked the same thing. docs/replication.md explains the results.
# Both tables are synthetic: nobody took this experiment.
study: replication
population:
  table: data/replication/participants.csv
  id: person
  persona: You are {{ age }} years old and live in {{ area }}.
  size: 60                # A sample of the 240. Leave it out to give everybody an agent.
replication:
  condition: condition    # control, leaflet or story
  control: control
  outcome: support
  scale: [0, 100]
  block: issue
  messages: data/replication/messages.csv
  message: message
