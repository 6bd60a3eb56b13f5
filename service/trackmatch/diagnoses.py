"""What to tell a user when many of an object's fixes are dropped."""

from stream_core.settings import MatchSettings
from stream_core.stages.moves import Symptom


def advice(symptom: Symptom, settings: MatchSettings) -> str:
    """It completes "Fixes of 3 objects are being dropped because ...", and names the setting to change."""
    return {
        Symptom.TOO_FAST: f"they move faster than {settings.max_speed:g} m/s: raise --max-speed, or choose another "
        "--profile, such as rail or air",
        Symptom.TOO_SPARSE: f"they come more than {settings.trip_gap:g} s apart: raise --trip-gap",
        Symptom.CLOCK_STEPS_BACK: "their times go backwards: check the device's clock, or give --reorder-delay if "
        "they arrive out of order",
        Symptom.TWO_DEVICES: "they alternate between two places, as if two devices sent under one id: give each "
        "its own, or choose the id with --column id=NAME",
    }[symptom]
