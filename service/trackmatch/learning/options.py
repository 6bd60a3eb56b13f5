"""What the command and the notebook function share. This module loads no heavy library."""

MIN_TRIPS = 5
LEAST_MIN_TRIPS = 2
SETTINGS = (
    "profile",
    "space",
    "use_altitude",
    "step",
    "window",
    "max_distance",
    "sigma",
    "max_accuracy",
    "max_speed",
    "trip_gap",
)
