"""What the voice `ttm` draws on: a character's graph memory and its utterances."""
