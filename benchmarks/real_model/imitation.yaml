# Do a user's own comments help to imitate her? The corpus is the r/LocalLLaMA of docs/realism.md.
study: imitation
corpus: data/localllama
population: {size: 64, min_comments: 20}
mind: {appraiser: none, critic: none}
imitation:
  samples: 48
  methods: [zero_shot, few_shot, same_user, random_user]
