"""`make test-live`: the demo's story, in a real account."""
