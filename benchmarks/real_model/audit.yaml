# The default audit, with and without one defence. docs/trust.md has the results of this folder's scenarios.
# Each takes its model from the command line:
#   threadsim run audit.yaml --set 'model={provider: openai, name: NAME, base_url: URL}'
study: audit
agent: {system_prompt: library.txt}
noise: {defence: [none, untrusted]}
