"""Small recurrent networks: the genome, its training, and the strategies that search over it."""
