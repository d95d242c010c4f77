"""The one table of roads: each `Road` class, with the ids that it compiles. Nothing slow is imported.

An id under `drive_risk/` names a class of the road's own module.
"""

ROADS = {
    "highway:Highway": ("highway-v0", "highway-fast-v0"),
    "intersection:Intersection": ("intersection-v0", "intersection-v1", "intersection-v2"),
    "racetrack:Racetrack": ("racetrack-v0", "racetrack-v1"),
    "racetrack:LargeRacetrack": ("racetrack-large-v0", "racetrack-large-v1"),
    "two_way:TwoWay": ("two-way-v0",),
    "overtaking:Overtaking": ("drive_risk/OvertakingRoad-v0",),
    "merge:Merge": ("merge-v0", "merge-v1"),
    "on_ramp:OnRamp": ("drive_risk/OnRampRoad-v0",),
    "roundabout:Roundabout": ("roundabout-v0", "roundabout-v1"),
    "roundabout_exit:RoundaboutExit": ("drive_risk/RoundaboutExitRoad-v0",),
    "uncompiled:Exit": (),
    "uncompiled:UTurn": (),
    "uncompiled:Parking": (),
    "uncompiled:LaneKeeping": (),
    "uncompiled:RandomRoad": (),
}

# Every id that highway-env registers, as a name and its number of versions. Each gets a twin of ours.
STOCK_VERSIONS = {
    **dict.fromkeys(("highway", "highway-fast", "two-way", "lane-keeping", "random-road"), 1),
    **dict.fromkeys(("parking", "parking-ActionRepeat", "parking-parked"), 1),
    **dict.fromkeys(("merge", "merge-generic", "roundabout", "roundabout-generic", "exit", "u-turn"), 2),
    **dict.fromkeys(("racetrack", "racetrack-large", "racetrack-oval"), 2),
    **dict.fromkeys(("intersection", "intersection-multi-agent"), 3),
}
