"""The overtaking road's numbers, which both backends read. Metres and m/s; a pair is a uniform range."""

OWN_LANE, ONCOMING_LANE = 1, 2  # among the lanes of a two-way road

EGO_START = 200.0
EGO_SPEED = 16.0
SLOW_SPEED = (11.0, 14.0)
SLOW_GAP = (50.0, 80.0)

ONCOMING_SPEED = (17.0, 20.0)
MIN_ONCOMING_GAP = 50.0  # an exponential draw is added to it, ...
MAX_EXTRA_GAP = 1500.0  # ... cut off here so that the car still fits on the road
STREAM_AHEAD = 400.0
FORGET_BEHIND = 60.0

GOAL_LEAD = 10.0  # ahead of every slow car
GOAL_OFFSET = 1.0  # from the own lane's centre line
