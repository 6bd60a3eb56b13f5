"""Other systems' live feeds, turned into keyed points."""
