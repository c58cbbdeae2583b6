"""Which cells are like those that have a shelter: arrays in, arrays out.

`training.train` fits a `scorer.Scorer`. Scoring, explaining and storing one import neither torch nor scikit-learn.
"""
