# Does a judge recognise the traits that speakers were given?
study: dialogue
seeds: [7]
population: {source: big_five, size: 96}
mind: {voice: persona, appraiser: none, critic: none}
dialogue: {topics: ../../scenarios/data/topics.txt, pairs: 48, turns: 2}
backtest: {all_traits: false, drift: false}
