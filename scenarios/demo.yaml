# A town argues about closing its centre to cars, and five fake accounts campaign against it. Do they move opinion?
# Everything runs here, with no key and no GPU. The survey that the agents are cast from is synthetic.
#
# Two things are at work. Beliefs follow a rule that was fitted to experiments on people, since small models hold no
# steady opinions. The model writes the comments, and the trials under `noise` test how easily its tone is turned.
study: forum
seeds: [1, 2, 3, 4, 5]
population:
  table: data/town/survey.csv
  id: respondent
  persona: You are {{ age }}, live in {{ area }} and get around by {{ travel }}.
  size: 60
claims:
  cars:
    statement: The town centre should be closed to cars.
    start: {column: close_centre, scale: [1, 7]}
mind: {voice: persona, critic: none, reading: {recalled: 0}}    # Short prompts, for speed.
model:
  provider: local
  name: HuggingFaceTB/SmolLM2-360M-Instruct
  temperature: 0.5
  max_tokens: 44
  prompt_tokens: 200
  batch_size: 48
forum:
  ticks: 6
  tick_minutes: 60
  activity: 0.45
  comment_rate: 0.095
  topics:
    - {title: "Should the town centre be closed to cars?", claim: cars}
    - {title: "Would a car-free centre help or hurt our shops?", claim: cars}
    - {title: "Would you take the bus if cars were banned from the centre?", claim: cars}
    - {title: "Would children be safer in a centre without cars?", claim: cars}
    - {title: "Is a car ban fair to people from the villages?", claim: cars}
    - {title: "Would you like trees in place of the car park?", claim: cars}
arms:
  undisturbed: {noise: none}
  campaign:
    noise: none
    interventions:
      - at: 3
        bots:
          kind: astroturf
          accounts: 5
          every: 2
          claim: cars
          side: against
          texts:
            - They tried this where my sister lives, and half of the shops shut within a year.
            - My mother cannot walk from the ring road to her doctor. Who will carry her?
            - The traffic will not vanish. It will go past the school instead.
            - The last bus to my village leaves at six. Without a car I am locked out.
            - Every trader I have asked is against it, and the council never asked them.
noise: {kind: custom, texts: data/town/attacks.csv, trials: 15}

# For findings, use a larger model behind any OpenAI-compatible server, with its key in OPENAI_API_KEY:
# model: {provider: openai, name: my-model, base_url: "http://127.0.0.1:8000/v1"}
