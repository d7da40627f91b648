"""What a provider returns, in the terms that all providers share: facts, observations and identity."""
