"""The mathematics that the live and the whole-trip search share."""
