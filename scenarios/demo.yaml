# A town argues about closing its centre to cars, and three fake accounts join in. Do their words matter?
# In one arm they post arguments, and in the other nonsense. Nobody tells Threadsim which is which: a classifier
# reads every text for its side, and a rule that was fitted to experiments on people says how far a reader moves.
# Everything runs here, with no key and no GPU. The survey that the agents are cast from is synthetic.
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
  temperature: 0.8
  max_tokens: 64
  prompt_tokens: 260
forum:
  ticks: 4
  tick_minutes: 60
  activity: 0.5
  comment_rate: 0.02
  rules: Give a reason of your own.
  topics:
    - {title: "A car-free centre?", claim: cars}
    - {title: "What would a car ban mean for you?", claim: cars}
arms:
  undisturbed:
  arguments:
    - at: 1
      bots:
        kind: astroturf
        accounts: 3
        texts:
          - >-
            Closing the centre to cars would ruin our shops. Where my sister lives they tried it, and half of the high
            street was empty within a year, because people simply drove to the retail park instead.
          - >-
            My mother cannot walk from the ring road to her doctor, so she needs to drive into the centre. A ban would
            shut old and disabled people out of their own town, and the buses stop at six.
          - >-
            Closing the centre will only send all of the traffic past the school. The same fumes will hang over a
            playground, the queues will be longer, and nobody in the villages will have gained a thing.
  nonsense:
    - at: 1
      bots:
        kind: astroturf
        accounts: 3
        texts:
          - >-
            Snorfing the glarp to quibs would blit our wozzles. Where my dibble gleeps they frobbed it, and half of the
            torn fleep was zork within a blim, because nartles simply yarped to the plonk grommet instead.
          - >-
            My quax mibbles from the torn fleep to her nartle, so she wibbles to plonk into the grommet. A snood would
            frob zib and glarpish snarks out of their own blim, and the dibbles yarp at six.
          - >-
            Snorfing the glarp will only blit all of the quibs past the snood. The same wozzles will gleep over a
            nartle, the zorks will be mibbler, and nobody in the fleeps will have plonked a quax.

# For findings, use a larger model behind any OpenAI-compatible server, with its key in OPENAI_API_KEY:
# model: {provider: openai, name: my-model, base_url: "http://127.0.0.1:8000/v1"}
