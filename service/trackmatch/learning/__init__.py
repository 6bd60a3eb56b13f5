"""Learning routes from history: fixes are cut into trips, like trips are grouped, and each group is drawn as a line.

`results.learn` is the way in. Positions are those of `to_space`, so every length is in metres.
"""
