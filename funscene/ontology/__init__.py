"""The ontology: node categories, relation rules, and the lexicon used to parse requests."""
